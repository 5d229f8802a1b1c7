"""The specification of the work on one recording."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pupilserve.paths import is_present
from pupilserve.recordings.output_files import validate_outputs
from pupilserve.recordings.output_paths import OutputPaths
from pupilserve.recordings.sources.study import Recording
from pupilserve.recordings.writers.bids_layout import DESCRIPTION_FILE_NAME
from pupilserve.tracking.options import Region, TrackingOptions


@dataclass(frozen=True, kw_only=True)
class RecordingJob:
    recording: Recording

    fps: float | None = None
    """A frame rate that replaces the source's timestamps."""
    timestamps_path: Path | None = None
    """A file of timestamps that replace the source's."""

    options: TrackingOptions = field(default_factory=TrackingOptions.from_arguments)
    """For all eyes. Each eye's `roi` and `calibration` come from the fields below."""
    regions: tuple[Region, ...] = ()
    eye_sides: tuple[str, ...] = ()
    """The person's `left` or `right`, for each region. In a Pupil Core recording, it selects."""
    targets_path: Path | None = None
    calibration_path: Path | None = None

    model_directory: Path | None = None
    server_address: str | None = None
    """A gateway to track on, instead of in this process."""
    tls: bool | str = False
    """As for `Client`."""

    outputs: OutputPaths = field(default_factory=OutputPaths)
    overwrite: bool = False
    lsl_stream_name: str | None = None
    prints_table: bool = False
    """Write the table to standard output, if `outputs.table` is None."""

    @property
    def has_gaze(self) -> bool:
        return bool(self.targets_path or self.calibration_path)

    @property
    def eye_names(self) -> list[str]:
        """The `EyeInfo.name` of each eye to track."""
        if self.eye_sides:
            return list(self.eye_sides)
        if self.recording.source_type == "pupil_core":
            return list(self.recording.eye_videos)
        return ["roi1", "roi2"] if len(self.regions) > 1 else [""]

    def list_input_files(self) -> list[Path]:
        paths = (self.timestamps_path, self.targets_path, self.calibration_path)
        recording = self.recording
        return [Path(recording.source), *recording.eye_videos.values(), *filter(None, paths)]

    def list_output_files(self) -> list[Path]:
        return self.outputs.list_files(self.eye_names, self.has_gaze)


def validate_job_outputs(
    jobs: Sequence[RecordingJob], summary_path: Path | None, overwrite: bool
) -> None:
    """Checks the outputs of all jobs together, so that a study is rejected before any work."""
    outputs = [path for job in jobs for path in job.list_output_files()]
    if summary_path:
        outputs.append(summary_path)
    bids_roots = {job.outputs.bids_root for job in jobs}
    descriptions = (root / DESCRIPTION_FILE_NAME for root in bids_roots if root)
    outputs += (path for path in descriptions if not is_present(path))
    validate_outputs(outputs, (path for job in jobs for path in job.list_input_files()), overwrite)
