import pytest

from pupilserve.gaze.ellipse_vector import X
from pupilserve.gaze.observations import (
    COS_BLOCK,
    LINEAR_RANGE_MM,
    MAX_REFERENCE_OBSERVATIONS,
    SIN_BLOCK,
    ObservationBuffer,
    evaluate_block,
)
from tests.unit.gaze.support import CAMERA, create_ellipses, fill_buffer, get_true_centre


def create_circles(*x_positions):
    return [(float(x), 0.0, 20.0, 0.0, 0.0) for x in x_positions]


def test_mean_restarts_after_saccade():
    buffer, means = ObservationBuffer(), []
    for ellipse in create_circles(0, 1, 10):
        buffer.add_ellipse(ellipse, 0.01)
        means.append(buffer.mean_ellipse[X])
    assert means == [0, 0.5, 10]


def test_observation_is_due_at_fixed_interval():
    buffer, (ellipse,) = ObservationBuffer(), create_circles(0)
    for _ in range(2):
        assert [buffer.add_ellipse(ellipse, 0.1) for _ in range(3)] == [False, False, True]
        buffer.append_observation(capacity=3)


@pytest.mark.parametrize(
    ("reference_count", "x", "expected"),
    [(0, 11, [0, 20, 11]), (0, 30, [10, 20, 30]), (1, 30, [0, 20, 30]), (2, 11, [0, 10, 11])],
)
def test_nearby_or_oldest_row_is_evicted_unless_it_is_a_reference(reference_count, x, expected):
    buffer = fill_buffer(create_circles(0, 10, 20))
    buffer.reference_count = reference_count
    assert fill_buffer(create_circles(x), buffer, capacity=3).rows[:, X].tolist() == expected


def test_reference_selection_drops_older_of_closest_pair():
    x_positions = list(range(0, 10 * MAX_REFERENCE_OBSERVATIONS, 10))
    buffer = fill_buffer(create_circles(*x_positions, 54))
    buffer.select_references()
    assert buffer.rows[:, X].tolist() == [x for x in x_positions if x != 50] + [54]
    assert buffer.reference_count == MAX_REFERENCE_OBSERVATIONS


@pytest.mark.parametrize(("count", "expected"), [(0, []), (2, [10, 20]), (5, [0, 10, 20])])
def test_trimming_retains_newest_rows(count, expected):
    buffer = fill_buffer(create_circles(0, 10, 20))
    buffer.select_references()
    buffer.trim_to_newest(count)
    assert (buffer.rows[:, X].tolist(), buffer.reference_count) == (expected, 0)


def test_residual_blocks_approximate_unprojection():
    (ellipse,), centre = create_ellipses([(160, 60)]), get_true_centre()
    buffer = fill_buffer([ellipse])
    buffer.linearise_all(CAMERA, centre)
    offset_centre = (centre[0] + LINEAR_RANGE_MM, centre[1], centre[2] + LINEAR_RANGE_MM)
    _, _, *expected = CAMERA.unproject_ellipse(ellipse, offset_centre)
    row = buffer.rows[0]
    actual = [evaluate_block(row, block, offset_centre) for block in (COS_BLOCK, SIN_BLOCK)]
    assert actual == pytest.approx(expected, abs=1e-4)
