"""Invariants of the tracker on arbitrary frame sequences and on modified checkpoints."""

import json
import math
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pupilserve import Tracker
from pupilserve.errors import InvalidInputError
from pupilserve.synthetic.eye import Eye
from pupilserve.synthetic.style import Pose
from tests.accuracy.tracks import MODES, create_track, process_frame
from tests.support import compute_distance_px

CENTRED, CENTRED_LABEL = Eye().render_frame(Pose())
SHIFTED, SHIFTED_LABEL = Eye().render_frame(Pose(0.9, 0.2))
SCENES = {
    "centred": (CENTRED, CENTRED_LABEL),
    "shifted": (SHIFTED, SHIFTED_LABEL),
    "cropped": (CENTRED[:200, :280], CENTRED_LABEL),
    "10 bits": (CENTRED.astype(np.uint16) * 4, CENTRED_LABEL),
    "colour": (np.dstack([SHIFTED] * 3), SHIFTED_LABEL),
    "closed": (Eye().render_frame(Pose(lid_opening=0))[0], None),
    "blank": (np.zeros_like(CENTRED), None),
    "invalid": (np.zeros((2, 2), np.uint8), None),
}
INTERVALS_S = [0.01] * 12 + [0, -1, 1e-9, 1e-5, 0.3, 5, 1e300, -1e300, math.nan, math.inf]
SEGMENTS = st.tuples(st.sampled_from(list(SCENES)), st.integers(1, 5), st.sampled_from(INTERVALS_S))
EXTREME_VALUES = [0, -1, 1, 1e-300, 0.999, 5e5, -9e6, 1e300, 2**62, None, [], "x"]


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(SEGMENTS, max_size=12), st.sampled_from(MODES))
def test_every_frame_of_any_sequence_has_a_valid_result(segments, mode):
    tracker, last_finite_s, sources = Tracker(mode), 0.0, ""
    for name, frame_count, interval_s in segments:
        image, label = SCENES[name]
        for _ in range(frame_count):
            at_s = last_finite_s + interval_s
            last_finite_s = at_s if math.isfinite(at_s) else last_finite_s
            result = tracker.update(image, at_s)
            assert result.frame == len(sources)
            assert result.timestamp_s is at_s
            assert (result.source == "rejected") == (name == "invalid" or not math.isfinite(at_s))
            assert 0 <= (result.perclos or 0) <= 1
            assert not result.closure or 0 < result.closure.duration_s < 30
            if result.pupil:
                assert np.isfinite([*astuple(result.pupil), result.speed_px_s or 0]).all()
            if result.source == "detected" or (result.source, mode) == ("predicted", "adaptive"):
                if label:
                    assert compute_distance_px(result.pupil, label) < 0.5
                else:
                    assert result.pupil is None
            sources += result.source[0]
    assert mode != "fixed" or "pppp" not in sources.replace("r", "")


def iterate_nodes(tree):
    """The (parent, key) of every node of a JSON document."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from iterate_nodes(value)


@pytest.mark.parametrize("mode", ["adaptive", "fixed"])
def test_modified_checkpoint_is_rejected_or_gives_finite_results(mode):
    track, rejected_count, accepted_count = create_track(mode=mode), 0, 0
    for index, image in enumerate([CENTRED, SHIFTED]):
        process_frame(track, image, index / 100)
    state = json.loads(track.save_checkpoint())
    for parent, key in list(iterate_nodes(state)):
        original = parent[key]
        for value in EXTREME_VALUES:
            parent[key] = value
            try:
                restored = create_track(json.dumps(state).encode(), mode=mode)
            except InvalidInputError:
                rejected_count += 1
                continue
            accepted_count += 1
            for at_s in (0.02, 0.03):
                result = process_frame(restored, CENTRED, at_s)
                assert not result.pupil or np.isfinite(astuple(result.pupil)).all()
            assert restored.save_checkpoint()
        parent[key] = original
    assert rejected_count > 100
    assert accepted_count > 100
