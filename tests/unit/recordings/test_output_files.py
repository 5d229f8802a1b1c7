import os
from pathlib import Path

import pytest

from pupilserve.errors import InvalidInputError
from pupilserve.recordings.output_files import OutputReservation, validate_outputs

CONTENT = "existing data"
TOO_LONG = "x" * 300
UNWRITABLE_PATHS = [
    *(TOO_LONG, f"new/{TOO_LONG}", f"{TOO_LONG}/file", "/proc/file", "existing/file", "directory"),
    *("dangling", "dangling/file", "loop", "loop/file"),
]


@pytest.fixture(autouse=True)
def existing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("directory").mkdir()
    Path("dangling").symlink_to("missing/file")
    Path("loop").symlink_to("loop")
    Path("existing").write_text(CONTENT)
    return Path("existing")


@pytest.mark.parametrize("path", UNWRITABLE_PATHS)
def test_validation_rejects_an_unwritable_path(path):
    with pytest.raises(InvalidInputError, match=f"{path} cannot be written"):
        validate_outputs([Path(path)], [], overwrite=True)


def test_validation_changes_nothing(existing):
    paths_before = sorted(Path().rglob("*"))
    validate_outputs([existing, Path("a/b/c"), Path("directory/d")], [], overwrite=True)
    assert (sorted(Path().rglob("*")), existing.read_text()) == (paths_before, CONTENT)


@pytest.mark.parametrize("path", ["existing", "new/../existing"])
def test_an_existing_file_needs_overwrite(existing, path):
    with pytest.raises(InvalidInputError):
        validate_outputs([Path(path)], [], overwrite=False)
    with pytest.raises(InvalidInputError, match="--force"), OutputReservation([Path(path)], False):
        pass
    assert existing.read_text() == CONTENT


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_a_link_to_an_input_is_rejected(existing, create_link):
    create_link(existing, "link")
    with pytest.raises(InvalidInputError, match="also an input"):
        validate_outputs([Path("link")], [existing], overwrite=True)


@pytest.mark.parametrize("paths", [("a", "a/b"), ("a/b", "a")])
def test_an_output_cannot_be_the_directory_of_another(paths):
    with pytest.raises(InvalidInputError, match="both a file and a directory"):
        validate_outputs(map(Path, paths), [], overwrite=True)


@pytest.mark.parametrize("path", UNWRITABLE_PATHS)
def test_a_failed_reservation_truncates_nothing_and_leaves_no_file(existing, path):
    reservation = OutputReservation([existing, Path("created"), Path(path)], overwrite=True)
    with pytest.raises(InvalidInputError, match="cannot be written"), reservation:
        pass
    assert (existing.read_text(), Path("created").exists()) == (CONTENT, False)


def test_only_the_files_that_are_taken_over_change(existing):
    Path("replaced").write_text(CONTENT)
    Path("link").symlink_to("directory/target")
    Path("unused_link").symlink_to("directory/unused")
    paths = [existing, *map(Path, ("replaced", "link", "unused", "unused_link"))]
    validate_outputs(paths, [], overwrite=True)
    with OutputReservation(paths, overwrite=True) as files:
        for path in paths[1:3]:
            with files.open_truncated(path) as file:
                file.write("new")
    assert [path.read_text() for path in paths[:3]] == [CONTENT, "new", "new"]
    assert not any(path.exists() for path in paths[3:])
    assert Path("link").is_symlink() and Path("unused_link").is_symlink()
