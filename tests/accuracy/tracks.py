"""Tracks on the bundled models, for tests that need checkpoints or the inference requests."""

from pupilserve.inference.embedded import EmbeddedEngine
from pupilserve.inference.generators import run_inference
from pupilserve.inference.repository import ModelRepository
from pupilserve.tracking.options import TrackingOptions
from pupilserve.tracking.track import Track
from pupilserve.vision.detectors import Detectors

MODES = ("adaptive", "fixed", "detect")
ENGINE = EmbeddedEngine(ModelRepository())
_DETECTORS = Detectors(ENGINE.repository)


def create_track(checkpoint=None, **options):
    return Track(_DETECTORS, TrackingOptions(**options), checkpoint)


def process_frame(track, image, at_s, run_model=ENGINE.run_model):
    return run_inference(track.process_frame(image, at_s), run_model)


def trace_inference(frames, run_model=ENGINE.run_model, **options):
    """The result of each frame, and the list of the models that ran on each frame."""
    track, results, model_names = create_track(**options), [], []

    def record_request(name, batch):
        model_names[-1].append(name)
        return run_model(name, batch)

    for image, at_s in frames:
        model_names.append([])
        results.append(process_frame(track, image, at_s, record_request))
    return results, model_names


def format_sources(results):
    """One letter for each result: `d` for detected, `p` for predicted and `r` for rejected."""
    return "".join(result.source[0] for result in results)


def create_frames(*segments, rate_hz):
    """The (image, timestamp_s) frames for `segments` of (image, frame_count)."""
    images = [image for image, frame_count in segments for _ in range(frame_count)]
    return [(image, index / rate_hz) for index, image in enumerate(images)]
