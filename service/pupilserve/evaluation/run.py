"""Scores a model repository on labelled data, through the public API."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby, pairwise
from operator import attrgetter
from pathlib import Path

from tqdm import tqdm

from pupilserve.api import Tracker, detect, locate
from pupilserve.datasets.labels import (
    EyeLabel,
    FaceFrameLabel,
    FaceLabel,
    Label,
    MotionLabel,
    filter_labels,
)
from pupilserve.errors import InvalidInputError
from pupilserve.evaluation.blinks import count_blinks, get_closure_spans, score_blinks
from pupilserve.evaluation.motion import score_motion
from pupilserve.evaluation.scores import Scores, score_eyes, score_faces
from pupilserve.inference.embedded import EmbeddedEngine
from pupilserve.inference.repository import ModelRepository
from pupilserve.results import Result
from pupilserve.tracking.options import Mode
from pupilserve.vision.face_crop import get_eye_points


def evaluate_models(
    labels: Sequence[Label], model_directory: Path, mode: Mode | None = None
) -> dict[str, Scores]:
    """Returns the scores for each type of label.

    With a `mode`, each subject's eye images are tracked in time order, not detected independently.
    """
    scores = {}
    if eyes := filter_labels(labels, EyeLabel):
        scores["eyes"] = _evaluate_eyes(eyes, model_directory, mode)
    if frames := filter_labels(labels, FaceFrameLabel):
        scores["blinks"] = _evaluate_blinks(frames, model_directory, mode or "adaptive")
    if faces := [face for face in filter_labels(labels, FaceLabel) if face.has_pupils]:
        scores["faces"] = _evaluate_faces(faces, model_directory)
    # Motion statistics differ between sources, so each subdirectory is scored separately.
    motions = sorted(filter_labels(labels, MotionLabel), key=_get_subdirectory)
    for subdirectory, group in groupby(motions, _get_subdirectory):
        engine = EmbeddedEngine(ModelRepository(model_directory))
        scores[f"motion {subdirectory}".strip()] = score_motion(list(group), engine)
    return scores


def _evaluate_eyes(labels: Sequence[EyeLabel], model_directory: Path, mode: Mode | None) -> Scores:
    if mode:
        recordings = group_by_recording(labels, attrgetter("subject"))
        labels = list(chain(*recordings))
        pupils = (
            result.pupil
            for recording in recordings
            for result in _track_frames(recording, model_directory, mode)
        )
    else:
        pupils = (detect(label.load_image(), models=model_directory) for label in labels)
    return score_eyes(labels, list(tqdm(pupils, "eyes", len(labels), leave=False, disable=None)))


def _evaluate_blinks(labels: Sequence[FaceFrameLabel], model_directory: Path, mode: Mode) -> Scores:
    videos = group_by_recording(labels, attrgetter("video"))
    video_counts = [
        count_blinks(frames, get_closure_spans(_track_frames(frames, model_directory, mode)))
        for frames in tqdm(videos, "videos", leave=False, disable=None)
    ]
    return score_blinks(video_counts)


def _evaluate_faces(labels: Sequence[FaceLabel], model_directory: Path) -> Scores:
    predictions = [
        [get_eye_points(face) for face in locate(label.load_image(), models=model_directory)]
        for label in tqdm(labels, "faces", leave=False, disable=None)
    ]
    return score_faces(labels, predictions)


def _get_subdirectory(label: Label) -> str:
    return label.name.rpartition("/")[0]


def group_by_recording[T: (EyeLabel, FaceFrameLabel)](
    labels: Sequence[T], get_recording_id: Callable[[T], str]
) -> list[list[T]]:
    """Returns the frames of each recording, sorted by timestamp."""
    for label in labels:
        if math.isnan(label.timestamp_s):
            raise InvalidInputError(f"tracking requires t_s for each frame; {label.name} has none")
    sorted_labels = sorted(labels, key=lambda label: (get_recording_id(label), label.timestamp_s))
    recordings = [list(frames) for _, frames in groupby(sorted_labels, get_recording_id)]
    for previous, current in chain(*map(pairwise, recordings)):
        if previous.timestamp_s == current.timestamp_s:
            raise InvalidInputError(
                f"{previous.name} and {current.name} have the same t_s, {current.timestamp_s};"
                " use a different subject for each recording"
            )
    return recordings


def _track_frames(
    frames: Sequence[EyeLabel | FaceFrameLabel], model_directory: Path, mode: Mode
) -> Iterator[Result]:
    tracker = Tracker(mode, models=model_directory, face=isinstance(frames[0], FaceFrameLabel))
    return tracker.track((frame.load_image(), frame.timestamp_s) for frame in frames)
