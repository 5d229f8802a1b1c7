"""The blocking Python API, on the embedded engine."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from pupilserve.calibration import Calibration
from pupilserve.inference.generators import run_inference
from pupilserve.inference.repository import BUNDLED_MODEL_DIRECTORY, ModelRepository
from pupilserve.results import Face, Pupil, Result
from pupilserve.tracking.options import Mode, TrackingOptions
from pupilserve.vision.crop import Point
from pupilserve.vision.images import Image, validate_image

# ONNX Runtime and Numba are imported on first use, as a program with only a client needs neither.
if TYPE_CHECKING:
    from pupilserve.inference.embedded import EmbeddedEngine
    from pupilserve.vision.detectors import Detectors

ModelDirectory = Path | str | None


@lru_cache(maxsize=4)
def _open_repository(models: ModelDirectory) -> tuple["EmbeddedEngine", "Detectors"]:
    from pupilserve.inference.embedded import EmbeddedEngine
    from pupilserve.vision.detectors import Detectors

    # Absolute, because models load on first use and the working directory can change before then.
    repository = ModelRepository(Path(models or BUNDLED_MODEL_DIRECTORY).absolute())
    return EmbeddedEngine(repository), Detectors(repository)


def detect(image: Image, *, models: ModelDirectory = None) -> Pupil | None:
    """The pupil in a near-eye image, or None if none is visible."""
    engine, detectors = _open_repository(models)
    generator = detectors.pupil_detector.detect_pupil(validate_image(image))
    return run_inference(generator, engine.run_model).pupil


def locate(
    image: Image,
    *,
    boxes: Sequence[Sequence[float]] | None = None,
    min_face_px: float | None = None,
    models: ModelDirectory = None,
) -> list[Face]:
    """Both pupils of every face in an image, largest face first.

    `boxes` of (x, y, width, height) replace the face detector. `min_face_px` is the width of the
    smallest face to detect, by default a twentieth of the image's long side.
    """
    engine, detectors = _open_repository(models)
    generator = detectors.face_locator.locate_faces(validate_image(image), boxes, min_face_px)
    return run_inference(generator, engine.run_model)


class Tracker:
    """Tracks the pupil in one camera's frames, or with `face=True` both pupils of a face.

    The other options are `roi`, `predictions`, `mm_per_px`, `perclos_window_s`, `focal_px` and
    `calibration`, which can be the path of a saved one.
    """

    def __init__(
        self, mode: Mode = "adaptive", *, models: ModelDirectory = None, **options: object
    ) -> None:
        from pupilserve.tracking.track import Track

        self._engine, detectors = _open_repository(models)
        self._track = Track(detectors, TrackingOptions.from_arguments(mode=mode, **options))
        self._engine.load_models(model.name for model in self._track.list_models())

    @property
    def calibration(self) -> Calibration | None:
        """The calibration fitted to the targets so far, or else the one that was loaded."""
        return self._track.calibration

    @property
    def calibration_problem(self) -> str | None:
        """The reason why the targets so far give no calibration."""
        return self._track.calibration_problem

    def update(self, image: Image, timestamp_s: float, target: Point | None = None) -> Result:
        """The result for the next frame. An invalid frame gives a `rejected` result.

        `target` is the calibration point that the person is asked to look at in this frame.
        """
        generator = self._track.process_frame(image, timestamp_s, target)
        return run_inference(generator, self._engine.run_model)

    def track(
        self, frames: Iterable[tuple[Image, float] | tuple[Image, float, Point | None]]
    ) -> Iterator[Result]:
        """One result for each (image, timestamp_s) or (image, timestamp_s, target)."""
        return (self.update(*frame) for frame in frames)
