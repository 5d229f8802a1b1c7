"""The tasks that a model can declare, with the outputs, crop geometry and thresholds of each.

The default values are those of the bundled weights. They are written to the metadata of a newly
trained model, and assumed for format 1 metadata, which has none. They were set on the development
sets of docs/benchmarks.md.
"""

from typing import Literal, NamedTuple

Task = Literal[
    "pupil_search",
    "pupil_refinement",
    "pupil_single_stage",
    "motion_forecast",
    "face_detection",
    "face_landmarks",
    "eye_state",
]


class EyeOutput(NamedTuple):
    """The output of a near-eye network for one image, in the pixels of its input."""

    x: float
    y: float
    log_radius: float
    # log(semi_major / semi_minor) times the cosine and the sine of twice the major axis's angle
    ellipticity_cos: float
    ellipticity_sin: float
    pupil_logit: float
    eye_logit: float
    openness: float
    visible_fraction: float
    log_error_px: float


class EyeStateThresholds(NamedTuple):
    """Lower limits on `eye_logit`. Nearly all real closed eyes exceed 3.5, and few scenes do."""

    closed_untracked_logit: float = 3.5
    """For `closed` when the eye was not tracked just before."""
    closing_logit: float = 3.2
    """For `closed` just after `open`."""
    still_closed_logit: float = 2.5
    """For `closed` once the lids have met."""
    pupil_occluded_logit: float = 4.5
    """For `closed` while the lids do not touch. An averted eye is as narrow, but scores lower."""
    eye_present_logit: float = 1.0
    """To keep searching around the last pupil."""


class CascadeThresholds(NamedTuple):
    """Lower limits for the decisions of the cascade, on the outputs of both its stages."""

    candidate_pupil_logit: float = -3.0
    """To process a candidate further."""
    low_contrast_pupil_logit: float = -1.5
    """To accept an overexposed pupil that has a complete edge."""
    augmentation_pupil_logit: float = 0.0
    """To run test-time augmentation on an ambiguous crop."""
    visible_pupil_logit: float = 1.7
    """To report a pupil. A lower value finds more narrow eyes, and more pupils in closed ones."""
    confident_pupil_logit: float = 3.0
    """To skip the next stage if the edge fit agrees."""
    edgeless_pupil_logit: float = 5.0
    """To skip test-time augmentation without a valid edge."""
    confident_visible_fraction: float = 0.7
    """To accept a crop alone. Below it, the crop network often mistakes lashes for the pupil."""
    candidate_eye_logit: float = 0.0
    confident_eye_logit: float = 3.0
    confident_crop_eye_logit: float = 8.0
    """No scene without an eye has reached this in the crop network."""


class PupilCropGeometry(NamedTuple):
    semi_major_px: float = 13.0
    """The crop is scaled so that the expected pupil has this size."""


class FaceDetectionGeometry(NamedTuple):
    min_face_width_px: float = 13.6
    """The width, in the input, of the smallest requested face."""
    close_up_side_px: float = 96
    close_up_face_width_px: float = 44


class FaceDetectionThresholds(NamedTuple):
    small_face_score: float = 0.47
    """The lower limit at a width of 20 px. A real face scores less when it is small."""
    large_face_score: float = 0.6
    """The lower limit from a width of 40 px."""
    confident_score: float = 0.8
    """Above this, an upright face needs no close-up."""
    close_up_score: float = 0.55
    """A lower value admits false faces on BioID, and a higher one loses real faces on CEW."""


class FaceCropGeometry(NamedTuple):
    eye_distance_px: float = 56.0
    eye_row_px: float = 40.0


class FaceLandmarkThresholds(NamedTuple):
    face_confidence: float = 0.9
    occluded_face_confidence: float = 0.998
    """For a face with no visible eye. Most false faces have none, and sunglasses score higher."""
    retry_confidence: float = 0.08
    """To crop again: a misaligned real face can score this low."""


class EyeCropGeometry(NamedTuple):
    eye_distance_px: float = 60.0


class FaceEyeThresholds(NamedTuple):
    visible_eye_logit: float = 2.0
    """99% of real eyes exceed 5, and dark glasses are often near 0."""
    single_visible_eye_logit: float = 4.5
    """Applies if the other eye is hidden, as what hides one eye often hides both."""
    half_confidence_error_px: float = 3.0
    """The predicted error at which `confidence` is 0.5: a twentieth of the eye distance."""


class TaskDefinition(NamedTuple):
    default_model_name: str
    outputs: tuple[str, ...]
    """The columns that the task needs along the last axis, in the order that the code reads."""
    crop: dict[str, float]
    thresholds: dict[str, float]


_FACE_OUTPUTS = ("score", "x", "y", "width", "height", "left_x", "left_y", "right_x", "right_y")
_FULL_FRAME_PUPIL = TaskDefinition("vcf", EyeOutput._fields, {}, EyeStateThresholds()._asdict())

TASKS: dict[Task, TaskDefinition] = {
    "pupil_search": _FULL_FRAME_PUPIL,
    "pupil_single_stage": _FULL_FRAME_PUPIL,
    "pupil_refinement": TaskDefinition(
        "vcf_crop", EyeOutput._fields, PupilCropGeometry()._asdict(), CascadeThresholds()._asdict()
    ),
    "motion_forecast": TaskDefinition("lstm", ("x", "y"), {}, {}),
    "face_detection": TaskDefinition(
        "face_finder",
        _FACE_OUTPUTS,
        FaceDetectionGeometry()._asdict(),
        FaceDetectionThresholds()._asdict(),
    ),
    "face_landmarks": TaskDefinition(
        "attention_unet",
        ("x", "y", "eye_logit", "face_logit"),
        FaceCropGeometry()._asdict(),
        FaceLandmarkThresholds()._asdict(),
    ),
    "eye_state": TaskDefinition(
        "face_eye",
        ("x", "y", "openness", "eye_logit", "log_error_px"),
        EyeCropGeometry()._asdict(),
        FaceEyeThresholds()._asdict(),
    ),
}
