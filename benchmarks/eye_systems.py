"""`runner.System` factories for near-eye images. Each imports what only its environment has."""

import math
from typing import NamedTuple


class Detection(NamedTuple):
    """A baseline's result, with the fields of `pupilserve.Pupil` that are scored."""

    x: float
    y: float
    radius: float
    semi_major: float
    confidence: float


def _to_detection(output):
    if not output:
        return None
    centre, axes, _ = output.get("ellipse") or (output["center"], (math.nan, math.nan), 0)
    radius = math.sqrt(axes[0] * axes[1]) / 2
    return Detection(*map(float, (*centre, radius, max(axes) / 2, output.get("confidence", 1))))


def create_pure(**settings):
    from cheshm.pupil_detectors.PuRe import detect_pupil

    return lambda image, _: detect_pupil(image, **settings), _to_detection


def create_purest(**settings):
    from cheshm.pupil_detectors.PuReST import PuReST

    tracker = PuReST(**settings)
    return lambda image, _: tracker.detect(image), _to_detection


def create_else(**settings):
    from cheshm.pupil_detectors.ElSe import detect_pupil

    return lambda image, _: detect_pupil(image, **settings), _to_detection


def create_pupil_labs(**settings):
    from pupil_detectors import Detector2D

    def convert_output(output):
        ellipse = [output["ellipse"][key] for key in ("center", "axes", "angle")]
        return _to_detection(output | {"ellipse": ellipse} if output["diameter"] else None)

    detector = Detector2D(settings)
    return lambda image, _: detector.detect(image), convert_output


def create_pupilserve_detector():
    import pupilserve
    from pupilserve.tracking.warm_up import compile_kernels

    compile_kernels()
    return lambda image, _: pupilserve.detect(image), lambda pupil: pupil


def create_pupilserve_tracker(**options):
    import pupilserve
    from pupilserve.tracking.warm_up import compile_kernels

    compile_kernels()
    return pupilserve.Tracker(**options).update, lambda result: result
