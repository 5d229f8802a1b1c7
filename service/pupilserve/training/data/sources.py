"""The data of a training run, and the operations from which samplers are composed."""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import cv2
from numpy.random import Generator

from pupilserve.datasets.labels import Label, filter_labels
from pupilserve.inference.metadata import Array
from pupilserve.vision.crop import CropTransform, Point
from pupilserve.vision.images import Image

Sample = dict[str, Array | float]
Sampler = Callable[[Generator], Sample]
"""Must be picklable for spawned workers, so it references no lambda, closure or open file."""


@dataclass(frozen=True)
class DataSources:
    labels: Sequence[Label]
    rendered_count: int
    """The number of near-eye images to render. The other synthetic pools are fractions of it."""
    seed: int
    has_noisy_labels: bool = False
    """Whether the sizes and closed flags of the eye labels are unreliable."""

    def get_labels[T: Label](self, label_type: type[T]) -> list[T]:
        return filter_labels(self.labels, label_type)


def choose_item[T](rng: Generator, items: Sequence[T]) -> T:
    return items[int(rng.integers(len(items)))]


def sample_angle_rad(rng: Generator) -> float:
    return rng.uniform(0, math.tau)


def mix_samplers(*components: tuple[float, Sampler]) -> Sampler:
    """A mixture of (weight, sampler) components. The weights need not sum to 1."""
    weights, samplers = zip(*components, strict=True)
    return partial(_sample_mixture, list(accumulate(weights)), samplers)


def _sample_mixture(
    cumulative_weights: Sequence[float], samplers: Sequence[Sampler], rng: Generator
) -> Sample:
    return samplers[bisect(cumulative_weights, rng.random() * cumulative_weights[-1])](rng)


def translate_crop(
    crop: CropTransform, point: Point, patch_x: float, patch_y: float
) -> CropTransform:
    """`crop`, translated so that the image's `point` maps to (`patch_x`, `patch_y`)."""
    x, y = crop.to_image(patch_x, patch_y)
    return crop._replace(x=crop.x + point[0] - x, y=crop.y + point[1] - y)


def flip_horizontal(patch: Image, points: Array) -> tuple[Image, Array]:
    """Flips `patch` together with its `points` [..., (x, y)]."""
    return cv2.flip(patch, 1), points * (-1, 1) + (patch.shape[1] - 1, 0)
