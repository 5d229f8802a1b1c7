"""Input sizes of the networks that `pupilserve train` builds, and constants shared with serving."""

import math

from pupilserve.inference.tasks import FaceCropGeometry

EYE_HEIGHT_PX, EYE_WIDTH_PX = 112, 160
CROP_PX = 64

CLOSED_OPENNESS = 0.2  # P80: the lids are at least 80% closed

MOTION_HISTORY = 8
MOTION_HORIZON = 3

FACE_PX = 96
FACE_EYE_DISTANCE_PX = FaceCropGeometry().eye_distance_px
IRIS_PER_EYE_DISTANCE = 0.095  # a typical iris radius over the distance between the eyes

EYE_CROP_HEIGHT_PX, EYE_CROP_WIDTH_PX = 32, 40
# The eye network is trained so that (openness - CLOSED_OPENNESS) times this is the logit of open.
LOGITS_PER_OPENNESS = 20

DETECTOR_CANDIDATE_COUNT = 128
DETECTOR_MIN_FACE_PX, DETECTOR_MAX_FACE_PX = 15, 100


def compute_sigmoid(logit: float) -> float:
    return 0.5 + math.tanh(logit / 2) / 2
