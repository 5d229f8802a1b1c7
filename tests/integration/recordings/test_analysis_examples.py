"""The examples that load tables into MNE and pymovements."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from pupilserve import to_mne
from tests.support import ROOT, parse_csv_rows
from tests.tables import CLOCK_S, create_table, list_annotations
from tests.videos import write_pupil_core


def run_example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.check_output(command, text=True, env=os.environ | {"MPLBACKEND": "agg"})


def test_the_example_plots_the_light_reflex_of_a_study(light_reflex, run_track, tmp_path):
    events = ["table,timestamp_s"]
    for subject, frames in (
        ("sub-01", light_reflex.frames),
        ("sub-02", light_reflex.frames[:30] + light_reflex.frames[34:]),
    ):
        write_pupil_core(tmp_path / "study" / subject, frames, light_reflex.rate_hz, CLOCK_S)
        events.append(f"{subject}.csv,{CLOCK_S + light_reflex.flash_s}")
    (tmp_path / "events.csv").write_text("\n".join(events))
    run_track("study", "-o", "tables/")

    raw = to_mne(tmp_path / "tables/sub-02.csv")
    assert raw.annotations.count()["BAD_blink"] == 2
    assert any(
        annotation[0] == "BAD_lost" and abs(annotation[1] - 1.2) < 0.05
        for annotation in list_annotations(raw)
    )
    names = ("tables", "events.csv", "reflex.png")
    stdout = run_example("light_reflex.py", *(tmp_path / name for name in names))
    depth, at_s = re.search(r"mean of 2: (\S+)% at (\S+) s", stdout).groups()
    assert float(depth) == pytest.approx(-30, abs=2)
    assert float(at_s) == pytest.approx(1, abs=0.2)
    assert (tmp_path / "reflex.png").stat().st_size > 10_000


def test_the_example_finds_fixations_and_saccades_but_none_across_a_gap(tmp_path):
    table = create_table(300).assign(gaze_y=540.0, gap_s=0.0)
    table["gaze_x"] = np.interp(table.elapsed_s, [1, 1.04], [760, 1160])
    table.loc[220, "gap_s"] = 0.2
    table.drop(range(200, 220)).to_csv(tmp_path / "eye.csv", index=False)
    events = parse_csv_rows(run_example("fixations.py", tmp_path / "eye.csv"))
    assert [event["name"] for event in events] == ["fixation", "saccade", "fixation", "fixation"]
    assert float(events[1]["onset"]) == pytest.approx(1000, abs=10)
    assert float(events[1]["amplitude"]) == pytest.approx(10.5, abs=0.3)
