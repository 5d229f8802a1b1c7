"""The report's data columns and plots. report.js and rows.js use the same column names."""

from typing import NamedTuple

from pupilserve.recordings.info import RecordingInfo
from pupilserve.recordings.writers.report.encoding import LOSSLESS_BITS
from pupilserve.recordings.writers.samples import Sample

_TIME_BITS = 30  # resolves 1/16 ms after a day
_POSITION_BITS = 17  # resolves 1/60 px at 4K
_VALUE_BITS = 13

# The values of the `mark` column. rows.js has them too.
_STATUS_CODES = {"open": 0, "closed": 1, "lost": 2, "rejected": 3, "dropped": 4}
_COMMON_COLUMN_BITS = {
    "time": _TIME_BITS,
    "frame": LOSSLESS_BITS,
    "mark": LOSSLESS_BITS,
    "gap": _TIME_BITS,
    "stretch": LOSSLESS_BITS,
    "restarted": LOSSLESS_BITS,
    "perclos": _VALUE_BITS,
}
_NEAR_EYE_COLUMN_BITS = {
    "openness": _VALUE_BITS,
    "x": _POSITION_BITS,
    "y": _POSITION_BITS,
    "px": _VALUE_BITS,
    "mm": _VALUE_BITS,
    **dict.fromkeys(("gaze_x", "gaze_y", "both_x", "both_y"), _POSITION_BITS),
}
_IMAGE_SIDES = ("left", "right")
_FACE_COLUMN_BITS = {
    f"{side}_{name}": _NEAR_EYE_COLUMN_BITS[name]
    for side in _IMAGE_SIDES
    for name in ("openness", "x", "y")
}


class Line(NamedTuple):
    label: str
    eyes: tuple[int, ...]
    """The indices of the eyes whose rows it is drawn from."""
    column: str


class Plot(NamedTuple):
    title: str
    lines: list[Line]
    min_span: float
    """The minimum range of the y axis, so that noise is not magnified to fill the plot."""
    limits: tuple[float, float] | None = None

    def to_json(self) -> dict[str, object]:
        return {
            "title": self.title,
            "lines": [line._asdict() for line in self.lines],
            "min_span": self.min_span,
            "limits": self.limits,
        }


def get_column_bits(info: RecordingInfo) -> dict[str, int]:
    """The name of each value of `get_column_values`, and the significant bits that it needs."""
    return _COMMON_COLUMN_BITS | (_FACE_COLUMN_BITS if info.is_face else _NEAR_EYE_COLUMN_BITS)


def get_column_values(sample: Sample, is_face: bool) -> tuple[float | None, ...]:
    common_values = (
        sample.elapsed_s,
        sample.frame,
        _STATUS_CODES.get(sample.status, _STATUS_CODES["lost"]),
        sample.gap_s,
        sample.segment_index,
        sample.is_reset,
        sample.perclos and 100 * sample.perclos,
    )
    if is_face:
        return common_values + sample.face_values
    return (
        *common_values,
        sample.openness,
        sample.pupil_x,
        sample.pupil_y,
        sample.diameter_px,
        sample.diameter_mm,
        sample.gaze_x,
        sample.gaze_y,
        sample.binocular_gaze_x,
        sample.binocular_gaze_y,
    )


def list_plots(info: RecordingInfo) -> list[Plot]:
    labels = [eye.name if len(info.eyes) > 1 else "" for eye in info.eyes]

    def list_track_lines(column: str) -> list[Line]:
        """A line for each tracked eye or face."""
        return [Line(label, (index,), column) for index, label in enumerate(labels)]

    def list_pupil_lines(column: str) -> list[Line]:
        """A line for each pupil, of which a face has two."""
        if not info.is_face:
            return list_track_lines(column)
        return [
            Line(f"{label} {side} of image".strip(), (index,), f"{side}_{column}")
            for index, label in enumerate(labels)
            for side in _IMAGE_SIDES
        ]

    plots = []
    if not info.is_face:
        if info.has_diameter_mm:
            plots.append(Plot("Diameter (mm)", list_track_lines("mm"), 0.1))
        plots.append(Plot("Diameter (px)", list_track_lines("px"), 1))
    if info.has_gaze:
        for axis in "xy":
            binocular = [Line("both", (0, 1), f"both_{axis}")] if len(labels) > 1 else []
            plots.append(Plot(f"Gaze {axis}", list_track_lines(f"gaze_{axis}") + binocular, 0))
    plots.append(Plot("Openness", list_pupil_lines("openness"), 0, (0, 1)))
    plots.append(Plot("PERCLOS (%)", list_track_lines("perclos"), 1))
    # The positions of two pupils differ too much to share a y axis.
    return plots + [
        Plot(f"Pupil {axis} (px)", [line], 2) for axis in "xy" for line in list_pupil_lines(axis)
    ]
