"""Sequences have one letter for each frame: `o` for open, `c` for closed and `l` for lost."""

from dataclasses import astuple

import pytest

from pupilserve.events.closures import ClosureDetector, PendingClosureTracker
from pupilserve.observation import Observation
from pupilserve.results import Result

STATES = {"o": "open", "c": "closed", "l": "lost"}
RATE_HZ = 64  # a power of two, so that the timestamps are exact


def process_sequence(detector, sequence, first_index=0):
    results = []
    for index, letter in enumerate(sequence, first_index):
        state, at_s = STATES[letter], index / RATE_HZ
        closure = detector.update(Observation("detected", state), at_s)
        closed_for_s = detector.get_closed_duration_s(state)
        results.append(
            Result(index, at_s, "detected", state=state, closure=closure, closed_for_s=closed_for_s)
        )
    return results


def to_frame_units(closure):
    """(kind, first frame, frame count, unfinished), or None."""
    if closure is None:
        return None
    kind, start_s, duration_s, unfinished = astuple(closure)
    return kind, start_s * RATE_HZ, duration_s * RATE_HZ, unfinished


OPEN, LOST = "o" * 10, "l" * 10
SEQUENCES = {
    "blink": ("o" + "c" * 8 + OPEN, [("blink", 1, 8, False)]),
    "shortest blink": ("occ" + OPEN, [("blink", 1, 2, False)]),
    "shorter than a blink": ("oc" + OPEN, []),
    "longest blink": ("o" + "c" * 32 + OPEN, [("blink", 1, 32, False)]),
    "long closure": ("o" + "c" * 33 + OPEN, [("long_closure", 1, 33, False)]),
    "debounced reopening": ("occc" + "o" * 5 + "ccc" + OPEN, [("blink", 1, 11, False)]),
    "two blinks": (
        "occc" + "o" * 6 + "ccc" + OPEN,
        [("blink", 1, 3, False), ("blink", 10, 3, False)],
    ),
    "bridged loss": ("occ" + "l" * 9 + "cc" + OPEN, [("blink", 1, 13, False)]),
    "short, split by a loss": ("occ" + LOST + "cc" + OPEN, []),
    "short, at the start": ("c" * 8 + OPEN, []),
    "short, after a loss": ("o" + LOST + "c" * 8 + OPEN, []),
    "long, after a loss": (LOST + "c" * 40 + OPEN, [("long_closure", 10, 40, False)]),
    "long, ending in a loss": ("o" + "c" * 40 + LOST, [("long_closure", 1, 39, True)]),
    "reopened, then lost": ("occco" + LOST, [("blink", 1, 3, False)]),
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_reported_closures(name):
    sequence, expected = SEQUENCES[name]
    results = process_sequence(ClosureDetector(), sequence)
    assert [to_frame_units(result.closure) for result in results if result.closure] == expected


def test_closure_is_reported_once_after_the_debounce_interval():
    results = process_sequence(ClosureDetector(), "occc" + OPEN)
    assert [result.frame for result in results if result.closure] == [9]


def test_closed_duration_pauses_in_a_bridged_loss():
    results = process_sequence(ClosureDetector(), "loccllco")
    frame_counts = [result.closed_for_s and result.closed_for_s * RATE_HZ for result in results]
    assert frame_counts == [None, 0, 0, 1, 1, 1, 4, 0]


@pytest.mark.parametrize(
    ("sequence", "expected"),
    [
        ("ooo", None),
        ("occc", None),
        ("occco", ("blink", 1, 3, False)),
        ("o" + "c" * 40, ("long_closure", 1, 39, True)),
    ],
)
def test_flush_returns_the_closure_in_progress_once(sequence, expected):
    detector = ClosureDetector()
    process_sequence(detector, sequence)
    assert to_frame_units(detector.flush()) == expected
    assert detector.flush() is None


def test_flush_resets_the_open_state_that_a_blink_needs():
    detector = ClosureDetector()
    process_sequence(detector, "ooo")
    detector.flush()
    assert not any(result.closure for result in process_sequence(detector, "ccc" + OPEN, 3))


@pytest.mark.parametrize(
    ("sequence", "expected"),
    [
        ("ooo", None),
        ("occc", ("blink", 1, 2, True)),
        ("o" + "c" * 40 + "lll", ("long_closure", 1, 39, True)),
        ("occcoo", ("blink", 1, 3, False)),
        ("occc" + OPEN, None),
        ("oc" + OPEN, None),
        ("occc" + LOST, None),
    ],
)
def test_pending_closure_is_the_one_that_no_result_has_reported(sequence, expected):
    tracker = PendingClosureTracker()
    for result in process_sequence(ClosureDetector(), sequence):
        tracker.add_result(result)
        tracker.add_result(Result(0, 99.0, "dropped"))  # has no state, so it changes nothing
    assert to_frame_units(tracker.closure) == expected
