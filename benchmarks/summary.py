"""The results table of README.md. Every figure in it is read from a table in docs/."""

from benchmarks.tables import format_number, format_table, parse_table, read_table, write_table

MARKER = "results"
HEADER = ["Measure", "Data", "pupilserve", "Best baseline", "Baseline name"]
EYE_DATASET_TITLES = {
    "itu": "itu: camera on a table",
    "mice": "mice (held out)",
    "teyed": "teyed: head-mounted camera",
    "itmo": "itmo: dark images",
    "korde": "korde: low contrast",
    "mrl": "mrl: driver camera",
}
VIDEO_BASELINES = ("PuReST", "Pupil Labs 2D")
RENDERED = "**Rendered** eyes"


def update_summary():
    write_table(MARKER, create_summary())


def create_summary():
    rows = [
        *_iter_detection_rate_rows(),
        *_iter_face_accuracy_rows(),
        _create_real_gaze_row(),
        *_iter_video_speed_rows(),
        *_iter_image_speed_rows(),
        *_iter_face_speed_rows(),
        *_iter_rendered_gaze_rows(),
    ]
    return format_table(HEADER, rows)


def _read_rows(marker):
    return parse_table(read_table(marker))


def _index_rows(rows, column):
    return {row[column]: row for row in rows}


def _get_figure(cell):
    """The cell's first number as text, without emphasis or a following interval."""
    return cell.split()[0].strip("*")


def _parse_figure(cell):
    return float(_get_figure(cell).replace(",", ""))


def _to_milliseconds(microseconds_cell):
    return format_number(_parse_figure(microseconds_cell) / 1e3, 3)


def _compare_systems(rows, column, select_best, format_cell=_get_figure):
    """pupilserve's figure, the best baseline's and that baseline's name. Ties go to the first.

    `select_best` is `min` or `max`. A system whose name starts with "pupilserve" is no baseline.
    """
    cells = {row["System"]: row[column] for row in rows}
    baselines = [name for name in cells if not name.startswith("pupilserve")]
    best = select_best(baselines, key=lambda name: _parse_figure(cells[name]))
    return format_cell(cells["pupilserve"]), format_cell(cells[best]), best


def _iter_detection_rate_rows():
    rows = _read_rows("untuned-eyes") + _read_rows("eyes")
    for dataset, title in EYE_DATASET_TITLES.items():
        dataset_rows = [row for row in rows if row["Data set"] == dataset]
        comparison = _compare_systems(dataset_rows, "Within 5 px (%, 95% CI)", max)
        yield ["Pupils within 5 px (%)", title, *comparison]


def _iter_face_accuracy_rows():
    bioid_rows = [row for row in _read_rows("face-photos") if row["Data set"] == "BioID"]
    yield [
        "Both pupils within 0.025 of the eye distance (%)",
        "BioID: face images, labels shifted by 0.5 px",
        *_compare_systems(bioid_rows, "Error ≤ 0.025 (%, 95% CI)", max),
    ]
    *figures, _ = _compare_systems(_read_rows("face-blinks"), "F1 (95% CI)", max)
    yield ["Blink detection (F1)", "ZJU: face videos", *figures, "MediaPipe with a tuned rule"]


def _create_real_gaze_row():
    rows = [row for row in _read_rows("gaze-pupil-core") if row["Camera"] == "Eye 0"]
    errors = {row["System"]: row["Leave-one-out error (°)"] for row in rows}
    return [
        "Gaze error with a linear mapping (°)",
        "Recorded ellipses of one Pupil Core calibration",
        errors["pupilserve, linear mapping"],
        errors["pye3d, linear mapping"],
        "pye3d",
    ]


def _iter_video_speed_rows():
    rows, speedup = _read_rows("video-speed"), "Speed-up over the faster baseline"
    mean_row = _index_rows(rows, "Video")["**Geometric mean, real videos**"]
    real_rows = rows[: rows.index(mean_row)]
    yield [
        "Relative tracking speed (geometric mean)",
        f"{len(real_rows)} real videos",
        _get_figure(mean_row[speedup]),
        "1.0",
        f"The faster of {' and '.join(VIDEO_BASELINES)}",
    ]
    worst_row = min(real_rows, key=lambda row: _parse_figure(row[speedup]))
    for title, row in (
        ("teyed", _index_rows(rows, "Video")["teyed"]),
        (f"{worst_row['Video']}: the lowest speed-up", worst_row),
    ):
        times = [
            {"System": name, "Time": row[f"{name} (µs)"]}
            for name in ("pupilserve", *VIDEO_BASELINES)
        ]
        comparison = _compare_systems(times, "Time", min, _to_milliseconds)
        yield ["CPU time per tracked eye frame (ms)", title, *comparison]


def _iter_image_speed_rows():
    rows = _index_rows(_read_rows("image-speed"), "Data set")
    columns = ("pupilserve (ms)", "Fastest baseline (ms)", "Fastest baseline")
    for dataset in ("teyed", "mrl"):
        yield ["CPU time per single eye image (ms)", dataset, *map(rows[dataset].get, columns)]


def _iter_face_speed_rows():
    rows = _read_rows("face-speed")
    for measure, dataset, task in (
        ("CPU time per tracked face frame (ms)", "ZJU", "Video frame, with blinks"),
        ("CPU time per single face image (ms)", "BioID", "Single image"),
    ):
        task_rows = [row for row in rows if row["Task"] == task]
        row = min(task_rows, key=lambda row: _parse_figure(row["Baseline (µs)"]))
        times = (_to_milliseconds(row[column]) for column in ("pupilserve (µs)", "Baseline (µs)"))
        yield [measure, dataset, *times, row["Baseline"]]


def _iter_rendered_gaze_rows():
    rows = _read_rows("gaze-rendered")
    for measure, column, format_cell in (
        ("Gaze error (°)", "Gaze error (°)", _get_figure),
        ("Gaze error after a 2 mm headset slip (°)", "Gaze error after the slip (°)", _get_figure),
        ("CPU time of the eye model per frame (ms)", "CPU time (µs)", _to_milliseconds),
    ):
        yield [measure, RENDERED, *_compare_systems(rows, column, min, format_cell)]
