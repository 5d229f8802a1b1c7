"""The names and paths of the files in a BIDS data set."""

import json
import re
from pathlib import Path

from pupilserve.paths import is_present

BINOCULAR = "cyclopean"
"""The value of `RecordedEye` for the combined gaze of both eyes."""
DESCRIPTION_FILE_NAME = "dataset_description.json"

_RECORDING_LABELS = {"left": "eye1", "right": "eye2", BINOCULAR: "eye3"}
_SUFFIXES = ("physio.tsv.gz", "physio.json", "physioevents.tsv.gz", "physioevents.json")
_ENTITY_KEYS = ("sub", "ses", "task", "acq", "run")
_ENTITY_PATTERN = re.compile(rf"(?:^|_)({'|'.join(_ENTITY_KEYS)})-([^_]+)")
_DATA_TYPES = ("beh", "func", "eeg", "meg", "ieeg", "nirs", "pet", "motion", "emg")
_UNKNOWN_TASK = "unknown"


def list_bids_paths(prefix: Path, eye_name: str) -> list[Path]:
    """The samples, their sidecar, the events and their sidecar.

    `prefix` is a path up to its last entity, such as `sub-01/beh/sub-01_task-read`.
    """
    stem = f"{prefix.name}_recording-{_RECORDING_LABELS[eye_name]}"
    return [prefix.with_name(f"{stem}_{suffix}") for suffix in _SUFFIXES]


def is_data_type_directory(directory: Path) -> bool:
    """Whether the path has the form `sub-01/beh` or `ses-a/func`."""
    return directory.name in _DATA_TYPES and directory.parent.name.startswith(("sub-", "ses-"))


def build_bids_prefix(root: Path, relative_path: Path, task: str | None) -> Path:
    """A recording's prefix in the data set at `root`, derived from its path in the study.

    Entities such as `sub-01` are preserved. Without a subject entity, the first path component is
    the subject. Of the remaining components, a final number is the run, an initial number is the
    session, and the rest are the task, or the acquisition if there is a task already.
    """
    entities: dict[str, str] = {}
    data_type, labels = _DATA_TYPES[0], []
    for part in relative_path.parts:
        entities |= {key: _to_label(value) for key, value in _ENTITY_PATTERN.findall(part)}
        if part in _DATA_TYPES:
            data_type = part
        elif label := _to_label(_ENTITY_PATTERN.sub("", part)):
            labels.append(label)
    if "sub" not in entities:
        entities["sub"] = labels.pop(0) if labels else "01"
    if labels and labels[-1].isdecimal() and "run" not in entities:
        entities["run"] = labels.pop()
    if labels and labels[0].isdecimal() and "ses" not in entities:
        entities["ses"] = labels.pop(0)
    if task:
        entities["task"] = task
    if labels:
        key = "acq" if "task" in entities else "task"
        entities[key] = entities.get(key, "") + "".join(labels)
    entities.setdefault("task", _UNKNOWN_TASK)
    pairs = {key: f"{key}-{entities[key]}" for key in _ENTITY_KEYS if key in entities}
    return root.joinpath(pairs["sub"], pairs.get("ses", ""), data_type, "_".join(pairs.values()))


def create_dataset_description(root: Path) -> None:
    """Writes the one file that every data set must have. An existing one is never replaced."""
    if not is_present(path := root / DESCRIPTION_FILE_NAME):
        write_json(path, {"Name": root.resolve().name, "BIDSVersion": "1.11.0"})


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", "utf-8")


def _to_label(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", text)
