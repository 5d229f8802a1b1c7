"""Limits on the errors on real sequences, streamed through a gateway over gRPC."""

from itertools import groupby

from pupilserve.datasets.csv_dataset import read_dataset
from pupilserve.evaluation.scores import score_eyes
from pupilserve.gateway.process import start_gateway
from tests.support import parse_csv_rows, run_command


def test_teyed_centres_and_closures_match_the_labels(data, client):
    labels = read_dataset(data / "eye/teyed")
    results = list(client.track((label.load_image(), label.timestamp_s) for label in labels))
    scores = score_eyes(labels, [result.pupil for result in results])
    assert scores["dr5_percent"] >= 99
    assert scores["median_centre_error_px"] <= 0.55
    assert scores["false_pupils_percent"] <= 4
    assert sum(result.source == "predicted" for result in results) >= 0.5 * len(results)

    runs = groupby(labels, lambda label: label.visible)
    closed_runs = [list(run) for is_visible, run in runs if not is_visible]
    closures = [result.closure for result in results if result.closure]
    assert len(closed_runs) == 6
    for run in closed_runs:
        overlapping_kinds = [
            closure.kind
            for closure in closures
            if run[0].timestamp_s - closure.duration_s < closure.start_s <= run[-1].timestamp_s
        ]
        assert overlapping_kinds == ["long_closure" if len(run) > 50 else "blink"]
    assert len(closures) <= 8  # two short blinks are labelled with a pupil throughout


def assert_size_does_not_lock_at_half(data, *gateway_flags):
    """In these frames, a tracker that feeds its own size back reports half the diameter."""
    with start_gateway(*gateway_flags) as gateway:
        process = run_command(
            "track", data / "video/pupil_core.avi", "--server", gateway.grpc_address
        )
    rows = parse_csv_rows(process.stdout)[2341:2408]
    diameters_px = [2 * float(row["semi_major"]) for row in rows if row["semi_major"]]
    assert len(diameters_px) > 60
    assert sum(19 < diameter_px < 27 for diameter_px in diameters_px) >= len(diameters_px) - 2


def test_pupil_core_size_on_the_embedded_engine(data):
    assert_size_does_not_lock_at_half(data)


def test_pupil_core_size_on_triton(data, triton):
    assert_size_does_not_lock_at_half(data, f"--triton={triton.address}")
