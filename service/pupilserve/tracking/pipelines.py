"""The pipelines that turn frames into observations: one for near-eye cameras, one for faces."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Protocol, get_args

from pupilserve.inference.generators import InferenceGenerator
from pupilserve.inference.repository import Model
from pupilserve.observation import Observation
from pupilserve.tracking.adaptive import AdaptiveSchedule
from pupilserve.tracking.face import FaceSchedule
from pupilserve.tracking.options import Mode, Region, TrackingOptions
from pupilserve.tracking.roi import translate_face, translate_pupil
from pupilserve.tracking.schedules import DetectSchedule, FixedSchedule
from pupilserve.vision.detectors import Detectors
from pupilserve.vision.images import Image


class Schedule(Protocol):
    """A pipeline's state between frames, and its choice of which networks to run on each.

    Implement it as a dataclass with bounded fields, so that a checkpoint can store it.
    """

    def reset_motion(self) -> None:
        """Discards what assumes continuous frames, after a gap in time or a change of size."""

    def process_frame(
        self, image: Image, at_s: float, options: TrackingOptions, detectors: Detectors
    ) -> InferenceGenerator[Observation]:
        """Changes the state only after the last inference, so a failed frame can be retried."""


class Pipeline(ABC):
    """The camera-specific stage of a track. The later stages receive only an `Observation`."""

    schedule_types: ClassVar[Mapping[Mode, type[Schedule]]]
    supports_gaze: ClassVar[bool]

    def __init__(self, detectors: Detectors, options: TrackingOptions) -> None:
        self._detectors, self._options = detectors, options

    def observe_frame(
        self, schedule: Schedule, image: Image, at_s: float
    ) -> InferenceGenerator[Observation]:
        """`image` is the region of interest. The observation is in frame coordinates."""
        options = self._options
        observation = yield from schedule.process_frame(image, at_s, options, self._detectors)
        return self._translate_observation(observation, options.roi) if options.roi else observation

    @abstractmethod
    def list_models(self) -> list[Model]:
        """The models that this pipeline can run in its mode."""

    @abstractmethod
    def _translate_observation(self, observation: Observation, region: Region) -> Observation: ...


class NearEyePipeline(Pipeline):
    schedule_types: ClassVar[Mapping[Mode, type[Schedule]]] = {
        "adaptive": AdaptiveSchedule,
        "fixed": FixedSchedule,
        "detect": DetectSchedule,
    }
    supports_gaze = True

    def list_models(self) -> list[Model]:
        models = list(self._detectors.pupil_detector.models)
        return models if self._options.mode == "detect" else [*models, self._detectors.motion_model]

    def _translate_observation(self, observation: Observation, region: Region) -> Observation:
        pupil = observation.pupil
        return observation._replace(pupil=translate_pupil(pupil, region)) if pupil else observation


class FacePipeline(Pipeline):
    schedule_types: ClassVar[Mapping[Mode, type[Schedule]]] = dict.fromkeys(
        get_args(Mode), FaceSchedule
    )
    supports_gaze = False

    def list_models(self) -> list[Model]:
        models = list(self._detectors.face_locator.models)
        return [*models, self._detectors.motion_model] if self._options.mode == "fixed" else models

    def _translate_observation(self, observation: Observation, region: Region) -> Observation:
        face = observation.face
        return observation._replace(face=translate_face(face, region)) if face else observation


def create_pipeline(detectors: Detectors, options: TrackingOptions) -> Pipeline:
    return (FacePipeline if options.face else NearEyePipeline)(detectors, options)
