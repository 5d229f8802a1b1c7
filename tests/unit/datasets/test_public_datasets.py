import errno
import math
import os
from pathlib import Path

import pytest

from pupilserve.datasets.public_datasets import read_public_dataset
from pupilserve.errors import InvalidInputError


def test_swirski_axes_are_sorted_and_the_angle_follows_the_major_axis(tmp_path):
    (tmp_path / "pupil-ellipses.txt").write_text(f"7 | 10 20 3 5 {math.radians(120)}\n")
    (label,) = read_public_dataset(tmp_path)
    assert (label.semi_major, label.semi_minor, label.angle_deg) == pytest.approx((5, 3, 30))


def test_bioid_pupils_are_sorted_by_x_and_offset_by_half_a_pixel(tmp_path):
    (tmp_path / "BioID_0000.eye").write_text("#LX LY RX RY\n200 100 150 101\n")
    (label,) = read_public_dataset(tmp_path)
    assert (label.left, label.right) == ((149.5, 100.5), (199.5, 99.5))


@pytest.mark.parametrize("line", ["1 2 3", "1 2 3 four"])
def test_malformed_line_is_reported_with_its_number(tmp_path, line):
    (tmp_path / "BioID_0000.eye").write_text(f"#LX LY RX RY\n{line}\n")
    with pytest.raises(InvalidInputError, match="line 2: expected 4 numbers"):
        read_public_dataset(tmp_path)


def test_missing_directory_has_no_labels(tmp_path):
    assert read_public_dataset(tmp_path / "missing") == []


def test_lpw_video_is_skipped_only_if_its_label_file_is_absent(tmp_path):
    (tmp_path / "1.avi").touch()
    assert read_public_dataset(tmp_path) == []
    (tmp_path / "1.txt").symlink_to("1.txt")
    with pytest.raises(OSError, match=r"1\.txt"):
        read_public_dataset(tmp_path)


def test_unreadable_subdirectory_is_reported(tmp_path, monkeypatch):
    subject_directory, scandir = tmp_path / "subject", os.scandir
    subject_directory.mkdir()

    def scan_directory(path):  # chmod has no effect on a test that runs as root
        if Path(path) == subject_directory:
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch, pytest.raises(PermissionError, match="subject"):
        patch.setattr(os, "scandir", scan_directory)
        read_public_dataset(tmp_path)
