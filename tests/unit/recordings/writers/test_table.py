import csv
import io

from pupilserve.recordings.info import Clock, EyeInfo, RecordingInfo
from pupilserve.recordings.statistics import Row
from pupilserve.recordings.writers.table import TableWriter
from pupilserve.results import Box, Face, FaceEye, Result


def test_face_columns_follow_the_order_of_the_result_fields():
    file, info = io.StringIO(), RecordingInfo("", (EyeInfo("", Clock("")),), is_face=True)
    face = Face(Box(1, 2, 3, 4), FaceEye(5, 6, 7, 8), FaceEye(9, 10, 11, None), 12)
    TableWriter(file, info).write_row(Row(0, Result(0, 0.5, "detected", face=face), (64, 48)))
    header, cells = csv.reader(file.getvalue().splitlines())
    eye_fields = ("x", "y", "confidence", "openness")
    assert header[:16] == [
        *("frame", "timestamp_s", "source", "box_x", "box_y", "box_width", "box_height"),
        *(f"image_{side}_{field}" for side in ("left", "right") for field in eye_fields),
        "confidence",
    ]
    assert [cell and float(cell) for cell in cells[3:16]] == [*range(1, 12), "", 12]
    assert (header[-1], len(cells)) == ("error", len(header))
