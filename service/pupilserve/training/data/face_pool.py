"""The labelled face images and the backgrounds that the face networks' samplers draw from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from numpy.random import Generator

from pupilserve.datasets.labels import FaceLabel
from pupilserve.errors import InvalidInputError
from pupilserve.training.data.backgrounds import BackgroundPool
from pupilserve.training.data.sources import DataSources, Sample, Sampler, mix_samplers
from pupilserve.vision.crop import convert_to_uint8
from pupilserve.vision.images import Image

LabelledFace = tuple[Image, FaceLabel]

_MIN_EYE_DISTANCE_PX = 8  # a smaller distance is a labelling error, or a face too small to use


class FacePool:
    def __init__(self, sources: DataSources) -> None:
        self._faces = [_load_face(label) for label in sources.get_labels(FaceLabel)]
        self.faces_with_boxes = [(image, label) for image, label in self._faces if label.boxes]
        self.backgrounds = BackgroundPool(sources, self.faces_with_boxes)

    def create_stratified_sampler(
        self, sample_face: Callable[[Sequence[LabelledFace], Generator], Sample]
    ) -> Sampler:
        """Calls `sample_face` with one stratum of faces, and oversamples the rare strata."""
        faces = [face for face in self._faces if math.dist(*face[1].eyes) >= _MIN_EYE_DISTANCE_PX]
        if not faces:
            raise InvalidInputError("this model needs faces with labelled eyes: pass --data")
        strata = (
            (0.66, [face for face in faces if face[1].has_pupils]),
            (0.1, [face for face in faces if face[1].has_pupils and face[1].has_glasses]),
            (0.16, [face for face in faces if face[1].is_closed]),
            (0.08, [face for face in faces if not (face[1].has_pupils or face[1].is_closed)]),
        )
        return mix_samplers(
            *((weight, partial(sample_face, stratum)) for weight, stratum in strata if stratum)
        )


def _load_face(label: FaceLabel) -> LabelledFace:
    """The decoded image, and a picklable label that no longer references an open file."""
    image = convert_to_uint8(label.load_image())
    return image, replace(label, load_image=image.view)
