"""Plots the pupil's mean response to events, from a directory of tables. Requires the mne extra.

python examples/light_reflex.py tables/ events.csv reflex.png

events.csv has one row per event, with the columns `table` (a path relative to the directory) and
`timestamp_s` (on that table's clock).
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import mne
import numpy as np
import pandas as pd

import pupilserve

RATE_HZ = 100
BASELINE_DURATION_S = 0.5
RESPONSE_DURATION_S = 3.0
MAX_INTERPOLATED_GAP_S = 1.0


def compute_response(path, event_times_s):
    """The diameter's percent change from each trial's baseline, averaged over trials and eyes."""
    raw = pupilserve.to_mne(path, rate_hz=RATE_HZ)
    long_gaps = raw.annotations[raw.annotations.duration > MAX_INTERPOLATED_GAP_S]
    if descriptions := sorted(set(raw.annotations.description)):
        mne.preprocessing.eyetracking.interpolate_blinks(raw, match=descriptions)
    raw.set_annotations(long_gaps)  # Epochs rejects the trials that overlap these

    start_s = pd.read_csv(path, nrows=1).timestamp_s[0]
    samples = raw.time_as_index(event_times_s - start_s, use_rounding=True)
    events = np.array([[sample, 0, 1] for sample in sorted(samples)])
    epochs = mne.Epochs(
        raw,
        events,
        tmin=-BASELINE_DURATION_S,
        tmax=RESPONSE_DURATION_S,
        picks="pupil",
        baseline=None,
    )
    trials = epochs.get_data()
    print(f"{path}: {len(trials)} of {len(events)} trials")
    if not len(trials):
        return None
    changes = mne.baseline.rescale(trials, epochs.times, (None, 0), mode="percent")
    return pd.Series(100 * changes.mean(axis=(0, 1)), epochs.times)


table_directory, events_path, plot_path = map(Path, sys.argv[1:])
mne.set_log_level("ERROR")
responses = pd.DataFrame(
    {
        name: compute_response(table_directory / name, events.timestamp_s.to_numpy())
        for name, events in pd.read_csv(events_path).groupby("table")
    }
).dropna(axis="columns")
mean = responses.mean(axis="columns")
print(f"mean of {responses.shape[1]}: {mean.min():.1f}% at {mean.idxmin():.2f} s")

axes = responses.plot(alpha=0.5, linewidth=1)
mean.plot(color="black", label="mean", legend=True)
axes.axvline(0, color="grey", linestyle=":")
axes.set(xlabel="Time from the event (s)", ylabel="Pupil diameter, change from baseline (%)")
plt.savefig(plot_path, dpi=150)
