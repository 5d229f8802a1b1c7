import math

import numpy as np
import pytest

from pupilserve.datasets.csv_dataset import read_dataset
from pupilserve.errors import InvalidInputError


def test_lid_points_give_the_openness_of_a_rotated_face(tmp_path):
    columns = [
        f"{side}_{point}_{axis}"
        for side in ("left", "right")
        for point in ("west", "top", "east", "bottom")
        for axis in "xy"
    ]
    # The face is rotated by 90 degrees. Its eye distance is 100 px, so an iris is 19 px wide.
    points = "50,30,55,50,50,70,45.5,50,50,130,50,150,50,170,50,150"
    (tmp_path / "lids.csv").write_text(f"file,{','.join(columns)}\na.png,{points}\n")
    (tmp_path / "closed.csv").write_text("file\na.png\n")
    (label,) = read_dataset(tmp_path)
    assert label.openness == pytest.approx((0.5, 0))
    assert (label.eyes, label.is_closed) == (((50, 50), (50, 150)), True)


def test_boxes_are_joined_on_the_file_column(tmp_path):
    (tmp_path / "labels.csv").write_text("file,left_x,left_y,right_x,right_y\na,1,2,3,4\nb,1,2,3,4")
    (tmp_path / "boxes.csv").write_text("file,x,y,width,height\nb,1,2,3,4\nb,5,6,7,8")
    assert [label.boxes for label in read_dataset(tmp_path)] == [(), ((1, 2, 3, 4), (5, 6, 7, 8))]


def test_closed_state_is_unknown_while_the_lids_move(tmp_path):
    rows = ["file,frame,t_s,blink,closed", "a.mp4,0,0,,0", "a.mp4,1,0.1,1,0", "a.mp4,2,0.2,1,1"]
    (tmp_path / "frames.csv").write_text("\n".join(rows))
    assert [label.is_closed for label in read_dataset(tmp_path)] == [False, None, True]


@pytest.mark.parametrize(("true", "false"), [("1", "0"), ("TRUE", "FALSE")])
def test_trajectory_is_nan_where_the_pupil_is_not_visible(tmp_path, true, false):
    (tmp_path / "index.csv").write_text("file,split\na.csv,val")
    (tmp_path / "a.csv").write_text(f"t_s,x,y,visible\n0,1,2,{true}\n0.1,3,4,{false}\n0.2,5,6,")
    (label,) = read_dataset(tmp_path)
    assert label.split == "val"
    np.testing.assert_array_equal(
        label.trajectory, [[1, 2, 0], [math.nan, math.nan, 0.1], [5, 6, 0.2]]
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("labels.csv", "file,x,y", "labels.csv has no rows"),
        ("labels.csv", "file,x,y\n,1,2", "line 2: file is blank"),
        ("labels.csv", "file,x,y,semi_major\na,1,2,-3", "line 2: semi_major .* not '-3'"),
        ("frames.csv", "file,frame,t_s,blink\na,-1,0,", "line 2: frame .* not '-1'"),
        ("frames.csv", "file,frame,t_s,blink\na,1.5,0,", "line 2: frame .*integer.* not '1.5'"),
        ("frames.csv", "file,frame,t_s,blink\na,,0,", "line 2: frame .* not ''"),
        ("frames.csv", "file,frame,t_s,blink\na,0,,", "line 2: frame .* t_s are required"),
    ],
)
def test_invalid_row_is_rejected(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidInputError, match=message):
        read_dataset(tmp_path)


@pytest.mark.parametrize("name", ["index", "labels", "frames", "boxes", "lids"])
@pytest.mark.parametrize("is_loop", [True, False], ids=["symlink loop", "broken symlink"])
def test_unreadable_label_file_is_not_treated_as_absent(tmp_path, name, is_loop):
    (tmp_path / "closed.csv").write_text("file\na.png\n")
    path = tmp_path / f"{name}.csv"
    path.symlink_to(path if is_loop else "missing")
    with pytest.raises(InvalidInputError, match=f"{name}.csv: "):
        read_dataset(tmp_path)
