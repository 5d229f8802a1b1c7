"""An engine whose networks return what a test specifies, in the coordinates of the image.

A script is a function from a `Sample` to that sample's output: a dict of the named columns, or a
list of such dicts. The engine orders the columns as the model's metadata declares.
"""

import math
from typing import NamedTuple
from unittest import mock

import numpy as np

from pupilserve.inference.generators import run_inference
from pupilserve.inference.repository import ModelRepository
from pupilserve.results import Box
from pupilserve.tracking.options import TrackingOptions
from pupilserve.tracking.track import Track
from pupilserve.vision.crop import CropTransform
from pupilserve.vision.detectors import Detectors
from tests.unit.ellipse_images import PUPIL
from tests.unit.model_files import SHAPES, write_repository

SEARCH, REFINEMENT, FORECAST, FACE_DETECTION, LANDMARKS, EYE_STATE = SHAPES


class Sample(NamedTuple):
    batch_index: int
    tensor: np.ndarray
    crop: CropTransform | None


class Request(NamedTuple):
    task: str
    samples: list[Sample]


class ScriptedEngine:
    """The arguments are those of `write_repository`."""

    def __init__(self, directory, tasks=SHAPES, **changes_by_task):
        self.repository = ModelRepository(write_repository(directory, tasks, **changes_by_task))
        self.detectors = Detectors(self.repository)
        self.requests = []
        self._scripts, self._crops = {FORECAST: [forecast_constant_velocity]}, []

    @property
    def requested_tasks(self):
        """The task of each request in the last `run_generator`."""
        return [request.task for request in self.requests]

    def list_crops(self, task):
        requests = (request for request in self.requests if request.task == task)
        return [sample.crop for request in requests for sample in request.samples]

    def set_scripts(self, task, *scripts):
        """One script for each request. The last one repeats."""
        self._scripts[task] = list(scripts)

    def set_eye(self, **fields):
        """Scripts both stages of the cascade identically."""
        for task in (SEARCH, REFINEMENT):
            self.set_scripts(task, EyeScript(**fields))

    def set_faces(self, *faces):
        """Scripts the three face networks to report the `ScriptedFace`s."""
        self.set_scripts(FACE_DETECTION, lambda sample: _detect_faces(faces, sample))
        self.set_scripts(LANDMARKS, lambda sample: _estimate_landmarks(faces, sample))
        self.set_scripts(EYE_STATE, lambda sample: _estimate_eye(faces, sample))

    def create_track(self, checkpoint=None, **options):
        return Track(self.detectors, TrackingOptions(**options), checkpoint)

    def run_generator(self, generator):
        self.requests, self._crops, crop_image = [], [], CropTransform.crop_image

        def record_crop(crop, image):
            self._crops.append(crop)
            return crop_image(crop, image)

        with mock.patch.object(CropTransform, "crop_image", record_crop):
            return run_inference(generator, self._run_model)

    def _run_model(self, name, batch):
        metadata = self.repository.models[name].metadata
        assert batch.dtype == metadata.input_type
        assert -1 in metadata.input_shape or batch.shape[1:] == metadata.input_shape
        crops, self._crops = self._crops or [None] * len(batch), []
        samples = list(map(Sample, range(len(batch)), batch, crops, strict=True))
        self.requests.append(Request(metadata.task, samples))
        scripts = self._scripts[metadata.task]
        script = scripts.pop(0) if len(scripts) > 1 else scripts[0]
        return np.array(_order_columns(list(map(script, samples)), metadata.outputs))


def _order_columns(output, names):
    if isinstance(output, dict):
        return [float(output.get(name, math.nan)) for name in names]
    return [_order_columns(row, names) for row in output]


def _to_patch(crop, point, is_flipped=False):
    x, y = crop.to_patch(*point)
    return {"x": crop.width - 1 - x if is_flipped else x, "y": y}


class EyeScript(NamedTuple):
    """A near-eye network's output. The defaults are a confident detection of `PUPIL`."""

    x: float = PUPIL.x
    y: float = PUPIL.y
    radius: float = PUPIL.mean_radius
    pupil_logit: float = 8.0
    eye_logit: float = 6.0
    openness: float = 0.8
    visible_fraction: float = 1.0
    error_px: float = 0.5
    ellipticity_cos: float = 0.0
    ellipticity_sin: float = 0.0
    is_flipped: bool = False

    def __call__(self, sample):
        sizes = {
            "log_radius": math.log(self.radius / sample.crop.scale),
            "log_error_px": math.log(self.error_px / sample.crop.scale),
        }
        return self._asdict() | _to_patch(sample.crop, (self.x, self.y), self.is_flipped) | sizes


def forecast_constant_velocity(sample):
    previous, last = sample.tensor[-2:, :2]
    points = (last + step * (last - previous) for step in (1, 2, 3))
    return [{"x": x, "y": y} for x, y in points]


class ScriptedFace(NamedTuple):
    """An upright square face. Each pair is for the left and the right eye of the image."""

    x: float = 160.0
    y: float = 120.0
    width: float = 80.0
    score: float = 0.95
    face_logit: float = 9.0
    openness: tuple[float, float] = (0.8, 0.8)
    eye_logits: tuple[float, float] = (8.0, 8.0)
    eye_error_px: float = 0.5

    @property
    def box(self):
        return Box(self.x - self.width / 2, self.y - self.width / 2, self.width, self.width)

    @property
    def eye_points(self):
        return [(self.x + sign * 0.2 * self.width, self.y - 0.1 * self.width) for sign in (-1, 1)]


def _detect_faces(faces, sample):
    crop, rows = sample.crop, []
    for face in faces:
        (left_x, left_y), (right_x, right_y) = (crop.to_patch(*point) for point in face.eye_points)
        size = dict.fromkeys(("width", "height"), face.width / crop.scale)
        eyes = {"left_x": left_x, "left_y": left_y, "right_x": right_x, "right_y": right_y}
        rows.append({"score": face.score} | _to_patch(crop, (face.x, face.y)) | size | eyes)
    return [*rows, {"score": 0}]


def _find_face(faces, crop):
    """The face whose box contains the centre of `crop`, or None."""
    matches = (face for face in faces if math.dist(face[:2], crop[:2]) < face.width / 2)
    return next(matches, None)


def _estimate_landmarks(faces, sample):
    face = _find_face(faces, sample.crop) or ScriptedFace(*sample.crop[:2], face_logit=-9)
    logits = {"eye_logit": 9, "face_logit": face.face_logit}
    return [_to_patch(sample.crop, point) | logits for point in face.eye_points]


def _estimate_eye(faces, sample):
    face = _find_face(faces, sample.crop) or ScriptedFace(*sample.crop[:2], eye_logits=(-9, -9))
    side = sample.batch_index % 2
    return _to_patch(sample.crop, face.eye_points[side], is_flipped=side == 1) | {
        "openness": face.openness[side],
        "eye_logit": face.eye_logits[side],
        "log_error_px": math.log(face.eye_error_px),
    }
