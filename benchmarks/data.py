"""The real data, in the directory that PUPILSERVE_DATA names."""

import os
from pathlib import Path

from pupilserve.datasets.csv_dataset import read_dataset


def get_data_directory():
    if not os.environ.get("PUPILSERVE_DATA"):
        raise SystemExit("set PUPILSERVE_DATA to the real data directory (see docs/benchmarks.md)")
    return Path(os.environ["PUPILSERVE_DATA"])


def load_labels(relative_path, split="test"):
    labels = read_dataset(get_data_directory() / relative_path)
    return [label for label in labels if label.split == split]


def read_images(labels):
    return [label.load_image() for label in labels]


def get_timestamps(labels):
    return [label.timestamp_s for label in labels]
