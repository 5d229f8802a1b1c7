"""No existing output changes unless every output of its recording can be opened."""

from pathlib import Path

import pytest

from pupilserve.errors import InvalidInputError
from pupilserve.recordings.job import RecordingJob
from pupilserve.recordings.output_paths import OutputPaths
from pupilserve.recordings.process import process_recording
from pupilserve.recordings.sources.study import find_recordings
from tests.videos import list_files, read_table

CONTENT = "existing data"
# A valid file name, which is too long once a suffix is added to it.
LONG_STEM = "x" * 245


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.csv").write_text(CONTENT)
    return tmp_path / "table.csv"


def create_job(video, **fields):
    (recording,), _ = find_recordings([str(video)])
    return RecordingJob(recording=recording, eye_sides=("left",), **fields)


def test_a_rejected_run_overwrites_nothing(run_track, video):
    existing = Path("old")
    existing.write_text(CONTENT)
    for flag in ("-o", "--overlay", "--report", "--summary"):
        assert "--force" in run_track(video, flag, existing, status=1).stderr
    assert "--force" in run_track(video, "--pupil-labs", existing, "--eye=left", status=1).stderr
    run_track("missing.mp4", "-o", existing, "--force", status=1)
    run_track(existing, "--overlay", existing, "--force", status=1)
    run_track(video, "--timestamps", existing, "-o", existing, "--force", status=1)
    run_track(video, video, "-o", ".", status=1)
    for unwritable_path in ("old/r.html", "/proc/r.html", "r" * 300):
        assert (
            unwritable_path
            in run_track(
                video, "-o", existing, "--report", unwritable_path, "--force", status=1
            ).stderr
        )
    assert existing.read_text() == CONTENT
    run_track(video, "-o", existing, "--force")
    assert existing.read_text().startswith("frame,")


@pytest.mark.parametrize(
    "flag", ["--overlay", "--report", "--summary", "--pupil-labs", "--bids", "--save-calibration"]
)
@pytest.mark.parametrize("path", ["x" * 300, f"new/{'x' * 300}", "/proc/x", "dangling/x"])
def test_any_unwritable_output_rejects_the_run(run_track, short_video, table, flag, path):
    Path("dangling").symlink_to("missing/directory")
    Path("targets.csv").write_text("start_s,end_s,x,y\n0,1,0,0\n")
    flags = ("--force", "--targets=targets.csv", "--roi=0,0,99,99", "--roi=9,9,99,99")
    eyes = ("--eye=left", "--eye=right")
    output = run_track(short_video, "-o", table, flag, path, *flags, *eyes, status=1)
    assert path in output.stderr
    assert table.read_text() == CONTENT
    assert sorted(map(str, Path().iterdir())) == ["dangling", "table.csv", "targets.csv"]


@pytest.mark.parametrize(
    ("flag", "suffix"),
    [
        ("--pupil-labs", ".gaze_positions.csv"),
        ("--bids", "_recording-eye1_physio.tsv.gz"),
        ("--save-calibration", ".left.json"),
    ],
)
def test_a_derived_name_that_is_too_long_rejects_the_run(
    run_track, short_video, table, flag, suffix
):
    Path("targets.csv").write_text("start_s,end_s,x,y\n0,1,0,0\n")
    flags = ("--force", "--targets=targets.csv", "--roi=0,0,99,99", "--roi=9,9,99,99")
    path, eyes = f"new/{LONG_STEM}x.json", ("--eye=left", "--eye=right")
    output = run_track(short_video, "-o", table, flag, path, *flags, *eyes, status=1)
    assert f"{suffix} cannot be written: File name too long" in output.stderr
    assert table.read_text() == CONTENT


@pytest.mark.parametrize(
    "field", ["overlay", "report", "pupil_positions", "calibration", "bids_prefix", "bids_root"]
)
def test_outputs_are_checked_again_when_they_are_opened(short_video, table, field, monkeypatch):
    """The file system can change after the first check, which this test disables."""
    monkeypatch.setattr("pupilserve.recordings.process.validate_outputs", lambda *_: None)
    outputs = OutputPaths(table=table, **{field: Path("/proc/x")})
    with pytest.raises((InvalidInputError, OSError), match="/proc/x"):
        process_recording(create_job(short_video, outputs=outputs, overwrite=True))
    assert table.read_text() == CONTENT


def test_process_recording_overwrites_only_if_asked(short_video, table):
    outputs = OutputPaths(table=table)
    with pytest.raises(InvalidInputError, match="exists"):
        process_recording(create_job(short_video, outputs=outputs))
    assert table.read_text() == CONTENT
    result = process_recording(create_job(short_video, outputs=outputs, overwrite=True))
    assert (result.errors, len(read_table(table))) == ([], 5)


def test_process_recording_never_overwrites_its_source(table):
    with pytest.raises(InvalidInputError, match="also an input"):
        process_recording(create_job(table, outputs=OutputPaths(overlay=table), overwrite=True))


def test_a_failed_calibration_writes_no_file(run_track, short_video, table):
    Path("targets.csv").write_text("start_s,end_s,x,y\n0,1,0,0\n")
    for path in (table, "new.json"):
        flags = ("--targets=targets.csv", "--save-calibration", path, "--force")
        assert "no calibration" in run_track(short_video, *flags, status=1).stderr
    assert (table.read_text(), list_files(".")) == (CONTENT, ["table.csv", "targets.csv"])
