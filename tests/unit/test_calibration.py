import json

import pytest

from pupilserve import Calibration
from pupilserve.errors import InvalidInputError

FORMAT_1 = """{"format": 1, "error": 2.5, "targets": 8, "missed": [[1, 2]],
"frame_size": [192, 192], "focal_px": 283, "pupil_shape": [0.01, 0],
"mapping": {"angular": true, "divisor": [1, 0.5, 0],
"projection": [[1, 0, 0], [0, 1, 0], [0, 0, -1]],
"x": [1, 2, 3, 4, 5, 6], "y": [6, 5, 4, 3, 2, 1]}}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_1_round_trips(encoding):
    calibration = Calibration.parse(FORMAT_1.encode(encoding))
    assert json.loads(calibration.to_json()) == json.loads(FORMAT_1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        (FORMAT_1[:-40], "not valid JSON"),
        ("[" * 50_000, "not valid JSON"),
        ("[]", "not a calibration"),
        (" " * 70_000, "not a calibration"),
        (FORMAT_1.replace("2.5", "NaN"), "error"),
        (FORMAT_1.replace("5, 6]", "5]"), "mapping.x"),
        (FORMAT_1.replace('"format": 1', '"format": 2'), "upgrade"),
    ],
    ids=["empty", "truncated", "nested", "array", "oversized", "nan", "short", "newer"],
)
def test_invalid_file_is_rejected(tmp_path, text, message):
    (tmp_path / "saved.json").write_text(text)
    with pytest.raises(InvalidInputError, match=f"saved.json: .*{message}"):
        Calibration.load(tmp_path / "saved.json")
