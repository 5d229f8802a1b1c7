"""Affine transforms of the `astronaut` portrait, with the positions of its pupils."""

import math

import cv2
import numpy as np

from pupilserve.vision.face_crop import get_eye_points
from tests.support import ASTRONAUT_PUPILS

ASTRONAUT_BOX = (178, 60, 95, 115)
ASTRONAUT_FACE_CENTRE = (225, 115)


def compute_normalised_error(face, pupils=ASTRONAUT_PUPILS):
    """The larger of the two eyes' errors, over the distance between the eyes."""
    return max(map(math.dist, get_eye_points(face), pupils, strict=True)) / math.dist(*pupils)


def warp_portrait(portrait, size, scale=1.0, angle_deg=0, centre=None):
    """An image of `size` with the face at `centre`, and the transformed pupils."""
    matrix = cv2.getRotationMatrix2D(ASTRONAUT_FACE_CENTRE, angle_deg, scale)
    matrix[:, 2] += np.subtract(centre or np.divide(size, 2), ASTRONAUT_FACE_CENTRE)
    antialiased = cv2.GaussianBlur(portrait, (0, 0), 0.4 / scale) if scale < 1 else portrait
    pupils = cv2.transform(np.array([ASTRONAUT_PUPILS]), matrix)[0]
    return cv2.warpAffine(antialiased, matrix, size), pupils
