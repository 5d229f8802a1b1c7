"""Builds the detectors that a model repository's metadata declares."""

from functools import cached_property

from pupilserve.inference.repository import Model, ModelRepository
from pupilserve.vision.cascade import CascadeDetector
from pupilserve.vision.face_locator import FaceLocator
from pupilserve.vision.pupil_detector import PupilDetector
from pupilserve.vision.single_stage import SingleStageDetector


class Detectors:
    """Each is built on first use, so a repository needs only the models for what is used.

    They are stateless, so streams and threads can share them.
    """

    def __init__(self, repository: ModelRepository) -> None:
        self._repository = repository

    @cached_property
    def pupil_detector(self) -> PupilDetector:
        model = self._repository.get_model("pupil_search", "pupil_single_stage")
        if model.metadata.task == "pupil_single_stage":
            return SingleStageDetector(model)
        return CascadeDetector(model, self._repository.get_model("pupil_refinement"))

    @cached_property
    def face_locator(self) -> FaceLocator:
        return FaceLocator(self._repository)

    @cached_property
    def motion_model(self) -> Model:
        return self._repository.get_model("motion_forecast")

    def list_models(self) -> list[Model]:
        """The models of every detector. Raises `ModelError` if the repository lacks one."""
        return [*self.pupil_detector.models, *self.face_locator.models, self.motion_model]
