"""Converts a table from `pupilserve track` to an MNE `Raw` object."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pupilserve.errors import InvalidInputError, PupilserveError, TooLargeError
from pupilserve.recordings.statistics import MIN_GAP_INTERVALS

Array = NDArray[Any]
DataFrame = Any  # pandas is installed only with the mne extra

_REQUIRED_COLUMNS = ("timestamp_s", "x", "y", "semi_major", "diameter_mm", "state", "closure")
_TEXT_COLUMNS = ("state", "closure", "eye", "size_valid")
_NUMERIC_COLUMNS = (
    *("timestamp_s", "elapsed_s", "x", "y", "semi_major", "diameter_mm", "gaze_x", "gaze_y"),
    *("closure_start_s", "closure_duration_s"),
)
# The eyelid occludes part of the pupil for about this long before and after the `closed` state.
_EYELID_TRANSITION_S = 0.25
# Over a day at 500 Hz, and about 2 GB.
_MAX_SAMPLE_COUNT = 50_000_000


class _Annotation(NamedTuple):
    """It covers the sample indices in `[start, stop)`."""

    start: int
    stop: int
    description: str
    channels: list[str]


def to_mne(
    table: Path | str | DataFrame, *, rate_hz: float | None = None, pixels: bool = False
) -> Any:
    """An `mne.io.Raw` of a near-eye table, given as a path or a pandas DataFrame.

    Each eye has two `eyegaze` channels and a `pupil` one, in which a `BAD_` annotation covers
    every NaN. `rate_hz` defaults to the table's frame rate. `pixels` gives the size in pixels even
    if the table has millimetres.
    """
    try:
        import mne
        import pandas
    except ImportError as error:
        raise PupilserveError("to_mne needs the mne extra: pip install '.[mne]'") from error
    eyes = _split_by_eye(table if isinstance(table, pandas.DataFrame) else _read_table(Path(table)))
    if rate_hz is None:
        rate_hz = round(1 / min(map(_estimate_interval_s, eyes.values())), 3)
    times_s = _create_sample_times(max(rows.elapsed_s.iloc[-1] for rows in eyes.values()), rate_hz)
    in_mm = not pixels and all(map(_has_millimetres, eyes.values()))
    has_gaze = any(rows.gaze_x.notna().any() for rows in eyes.values())

    samples = []
    annotations: list[_Annotation] = []
    channel_types: dict[str, tuple[str, ...]] = {}
    for eye, rows in eyes.items():
        x, y, size = channels = [f"{name}_{eye}" for name in ("xpos", "ypos", "pupil")]
        side = "right" if eye == "right" else "left"
        channel_types |= {x: ("eyegaze", "px", side, "x"), y: ("eyegaze", "px", side, "y")}
        channel_types[size] = ("pupil", "m" if in_mm else "au", side)
        samples.append(_resample_rows(rows, times_s, in_mm, has_gaze))
        annotations += _iter_annotations(rows, samples[-1], rate_hz, channels)

    raw = mne.io.RawArray(
        np.vstack(samples), mne.create_info(list(channel_types), rate_hz), verbose=False
    )
    mne.preprocessing.eyetracking.set_channel_types_eyetrack(raw, channel_types)
    for channel in raw.info["chs"]:
        if not channel["ch_name"].endswith(("_left", "_right")):
            channel["loc"][3] = np.nan  # MNE required a side, but the table has none
    mne_annotations = mne.Annotations(
        onset=[annotation.start / rate_hz for annotation in annotations],
        duration=[(annotation.stop - annotation.start) / rate_hz for annotation in annotations],
        description=[annotation.description for annotation in annotations],
        ch_names=[annotation.channels for annotation in annotations],
    )
    return raw.set_annotations(mne_annotations, emit_warning=False)


def _read_table(path: Path) -> DataFrame:
    """A spreadsheet program that separates with semicolons or tabs may write decimal commas."""
    import pandas

    try:
        with path.open(encoding="utf-8-sig") as file:
            separator = max(",;\t", key=file.readline().count)
        return pandas.read_csv(
            path,
            sep=separator,
            decimal="." if separator == "," else ",",
            usecols=lambda column: column in _TEXT_COLUMNS + _NUMERIC_COLUMNS,
            dtype=dict.fromkeys(_TEXT_COLUMNS, "category"),
        )
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InvalidInputError(f"{path} is not a CSV table in UTF-8: {error}") from error


def _split_by_eye(table: DataFrame) -> dict[str, DataFrame]:
    """Each eye's rows, at strictly increasing times. Columns that 0.2.0 lacked get defaults."""
    if missing_columns := [column for column in _REQUIRED_COLUMNS if column not in table]:
        raise InvalidInputError(
            f"this is not a near-eye table: it lacks {', '.join(missing_columns)}"
        )
    try:
        rows = table.reindex(columns=_NUMERIC_COLUMNS).astype(float)
    except ValueError as error:
        raise InvalidInputError(f"the table has text in a numeric column: {error}") from error
    rows[["state", "closure"]] = table[["state", "closure"]]
    rows["eye"] = table.get("eye", "eye")  # MNE cannot pick a channel whose name equals its type
    rows["size_valid"] = "size_valid" not in table or (
        table.size_valid.astype(str).str.lower().isin(["true", "1"])
    )
    if "elapsed_s" not in table:
        rows["elapsed_s"] = rows.timestamp_s
    rows = rows[np.isfinite(rows.elapsed_s)]
    rows["elapsed_s"] -= rows.elapsed_s.iloc[0] if len(rows) else 0
    eyes = {
        str(eye): eye_rows[eye_rows.elapsed_s > eye_rows.elapsed_s.cummax().shift(fill_value=-1)]
        for eye, eye_rows in rows.groupby("eye", observed=True)
    }
    if min(map(len, eyes.values()), default=0) < 2:
        raise InvalidInputError("the table needs at least two frames for each eye")
    return eyes


def _estimate_interval_s(rows: DataFrame) -> float:
    """The camera's frame interval. A plain median would inherit the timestamps' rounding."""
    steps_s = np.diff(rows.elapsed_s)
    intervals = steps_s / np.median(steps_s)
    is_recorded = intervals < MIN_GAP_INTERVALS
    return float(steps_s[is_recorded].sum() / intervals[is_recorded].round().sum())


def _create_sample_times(last_s: float, rate_hz: float) -> Array:
    if not rate_hz > 0:
        raise InvalidInputError(f"rate_hz must be above 0, not {rate_hz}")
    if last_s * rate_hz > _MAX_SAMPLE_COUNT:
        raise TooLargeError(f"{last_s:g} s at {rate_hz:g} Hz is over {_MAX_SAMPLE_COUNT:,} samples")
    return np.arange(round(last_s * rate_hz) + 1) / rate_hz


def _has_millimetres(rows: DataFrame) -> bool:
    """Whether most valid sizes have `diameter_mm`. The eye model may converge late or never."""
    has_valid_size = rows.size_valid & rows.semi_major.notna()
    return bool(2 * rows.diameter_mm[has_valid_size].count() > has_valid_size.sum())


def _resample_rows(rows: DataFrame, times_s: Array, in_mm: bool, has_gaze: bool) -> Array:
    """The nearest frame's x, y and size at each time. NaN in gaps and for invalid values."""
    size = rows.diameter_mm / 1000 if in_mm else 2 * rows.semi_major
    x, y = (rows.gaze_x, rows.gaze_y) if has_gaze else (rows.x, rows.y)
    values = np.where(rows.state == "open", [x, y, size.where(rows.size_valid)], np.nan)
    frame_times_s = rows.elapsed_s.to_numpy()
    nearest = np.searchsorted((frame_times_s[1:] + frame_times_s[:-1]) / 2, times_s)
    frame_steps_s = np.diff(frame_times_s, prepend=-np.inf, append=np.inf)
    steps_s = frame_steps_s[np.searchsorted(frame_times_s, times_s)]
    interval_s = _estimate_interval_s(rows)
    is_recorded = steps_s < MIN_GAP_INTERVALS * interval_s
    is_recorded |= abs(frame_times_s[nearest] - times_s) <= interval_s / 2
    return np.where(is_recorded, values[:, nearest], np.nan)


def _iter_annotations(
    rows: DataFrame, samples: Array, rate_hz: float, channels: list[str]
) -> Iterator[_Annotation]:
    """The closures, extended by the eyelid's transitions, and then each remaining run of NaN."""
    lacks_position, lacks_size = np.isnan(samples[0]), np.isnan(samples[2])
    is_unannotated = np.ones_like(lacks_size)
    transition_count = round(_EYELID_TRANSITION_S * rate_hz)
    for closure_kind, start_s, duration_s in _iter_closures(rows):
        edges = np.round(np.array([start_s, start_s + duration_s]) * rate_hz)
        start, stop = edges.clip(0, len(is_unannotated)).astype(int)
        start -= np.cumprod(lacks_size[:start][::-1][:transition_count]).sum()
        stop += np.cumprod(lacks_size[stop:][:transition_count]).sum()
        is_unannotated[start:stop] = False
        yield _Annotation(start, stop, f"BAD_{closure_kind}", channels)
    for description, mask, affected in (
        ("BAD_lost", lacks_position & lacks_size, channels),
        ("BAD_invalid_size", ~lacks_position & lacks_size, channels[2:]),
        ("BAD_no_gaze", lacks_position & ~lacks_size, channels[:2]),
    ):
        changes = np.flatnonzero(np.diff(mask & is_unannotated, prepend=False, append=False))
        yield from (
            _Annotation(start, stop, description, affected)
            for start, stop in changes.reshape(-1, 2)
        )


def _iter_closures(rows: DataFrame) -> Iterator[tuple[str, float, float]]:
    # A closure may be reported on the first row after a clock restart, so use the previous offset.
    clock_offset_s = (rows.timestamp_s - rows.elapsed_s).ffill().shift().bfill()
    closures = rows.assign(start_s=rows.closure_start_s - clock_offset_s).dropna(subset="start_s")
    return zip(closures.closure, closures.start_s, closures.closure_duration_s, strict=True)
