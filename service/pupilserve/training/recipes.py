"""The training recipe of each model: its presets, its sampler and its default schedule."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from pupilserve.datasets.labels import EyeLabel, FaceLabel, Label, MotionLabel
from pupilserve.errors import InvalidInputError
from pupilserve.inference.tasks import (
    EyeCropGeometry,
    FaceCropGeometry,
    PupilCropGeometry,
    Task,
)
from pupilserve.training.data.eyes import FullFrameSampler, PupilCropSampler
from pupilserve.training.data.face_detection import FaceDetectionSampler
from pupilserve.training.data.face_eyes import FaceEyeSampler
from pupilserve.training.data.face_landmarks import FaceLandmarkSampler
from pupilserve.training.data.motion import create_motion_sampler
from pupilserve.training.data.sources import DataSources, Sampler
from pupilserve.training.networks.base import Network
from pupilserve.training.networks.face_detector import FaceDetectorNet
from pupilserve.training.networks.face_eye import FaceEyeNet
from pupilserve.training.networks.fusion import FUSIONS
from pupilserve.training.networks.lstm import FastLSTM, PaperLSTM
from pupilserve.training.networks.unet import FastUNet, PaperUNet
from pupilserve.training.networks.vcf_fast import FastVCF
from pupilserve.training.networks.vcf_paper import PaperVCF
from pupilserve.vision.layout import CROP_PX, EYE_HEIGHT_PX, EYE_WIDTH_PX


class Preset(NamedTuple):
    task: Task
    create_network: Callable[[], Network]


@dataclass(frozen=True)
class Recipe:
    presets: Mapping[str, Preset]
    create_sampler: Callable[[DataSources, tuple[int, ...], dict[str, float]], Sampler]
    """Takes the data, and the `input_shape` and `crop` of the model's metadata."""
    label_types: tuple[type[Label], ...]
    step_count: int
    batch_size: int = 64

    def get_preset(self, name: str) -> Preset:
        if name not in self.presets:
            raise InvalidInputError(
                f"preset must be one of {', '.join(self.presets)}, not {name!r}"
            )
        return self.presets[name]


# The keys are the `default_model_name` of the presets' tasks.
RECIPES = {
    "vcf": Recipe(
        {
            "fast": Preset(
                "pupil_search",
                partial(
                    FastVCF, (EYE_HEIGHT_PX, EYE_WIDTH_PX), (16, 32, 48), 3, ellipse_weight=0.25
                ),
            ),
            "paper": Preset("pupil_single_stage", PaperVCF),
            "paper-d1": Preset("pupil_single_stage", partial(PaperVCF, has_dense_layer=False)),
            "paper-d2": Preset("pupil_single_stage", partial(PaperVCF, stage_count=2)),
            "paper-d3": Preset("pupil_single_stage", partial(PaperVCF, stage_count=1)),
        },
        lambda sources, shape, _: FullFrameSampler(sources, shape),
        (EyeLabel, FaceLabel),
        step_count=48_000,
    ),
    "vcf_crop": Recipe(
        {
            "fast": Preset(
                "pupil_refinement",
                partial(FastVCF, (CROP_PX, CROP_PX), (32, 32, 64), 2, ellipse_weight=0.6),
            )
        },
        lambda sources, shape, crop: PupilCropSampler(sources, shape, PupilCropGeometry(**crop)),
        (EyeLabel, FaceLabel),
        step_count=66_000,
    ),
    "lstm": Recipe(
        {
            "fast": Preset("motion_forecast", partial(FastLSTM, 32)),
            "paper": Preset("motion_forecast", partial(PaperLSTM, 2, 50)),
            **{
                f"paper-{history_length}-{hidden_size}": Preset(
                    "motion_forecast", partial(PaperLSTM, history_length, hidden_size)
                )
                for hidden_size in (25, 50, 100)
                for history_length in (2, 3, 4)
            },
        },
        lambda sources, *_: create_motion_sampler(sources),
        (MotionLabel,),
        step_count=12_000,
        batch_size=256,
    ),
    "face_finder": Recipe(
        {"fast": Preset("face_detection", FaceDetectorNet)},
        lambda sources, *_: FaceDetectionSampler(sources),
        (FaceLabel, EyeLabel),
        step_count=20_000,
    ),
    "attention_unet": Recipe(
        {
            prefix if fusion == "full" else f"{prefix}-{fusion}": Preset(
                "face_landmarks", partial(network_type, fusion)
            )
            for prefix, network_type in (("fast", FastUNet), ("paper", PaperUNet))
            for fusion in FUSIONS
        },
        lambda sources, _, crop: FaceLandmarkSampler(sources, FaceCropGeometry(**crop)),
        (FaceLabel, EyeLabel),
        step_count=30_000,
    ),
    "face_eye": Recipe(
        {"fast": Preset("eye_state", FaceEyeNet)},
        lambda sources, _, crop: FaceEyeSampler(sources, EyeCropGeometry(**crop)),
        (FaceLabel,),
        step_count=40_000,
    ),
}
