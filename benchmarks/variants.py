"""Model variants for the papers' experiments. Each is trained once, and cached in runs/."""

import subprocess
import sys

from benchmarks import ROOT
from benchmarks.data import get_data_directory


def train_variant(model, preset, dataset, step_count):
    """Returns the directory of the model repository that has the variant."""
    directory = ROOT / "runs" / f"{model}-{preset}"
    if not (directory / model).exists():
        data_directory = get_data_directory() / dataset
        flags = [f"--preset={preset}", f"--data={data_directory}", f"--steps={step_count}"]
        command = [sys.executable, "-m", "pupilserve", "train", model, *flags, "-o", directory]
        subprocess.run(command, check=True)
    return directory
