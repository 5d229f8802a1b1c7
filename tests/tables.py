"""Constructed tables for `to_mne`, and a compact form of its annotations."""

import numpy as np
import pandas as pd

CLOCK_S = 5000.0


def create_table(row_count=200, rate_hz=100):
    """The columns that `to_mne` reads, for an open eye whose pupil dilates linearly."""
    elapsed_s = np.arange(row_count) / rate_hz
    empty_columns = dict.fromkeys(["diameter_mm", "closure_start_s", "closure_duration_s"], np.nan)
    return pd.DataFrame(
        {"timestamp_s": CLOCK_S + elapsed_s, "elapsed_s": elapsed_s, "semi_major": 10 + elapsed_s}
        | {
            "x": 50.0,
            "y": 60.0,
            "state": "open",
            "size_valid": True,
            "closure": None,
            **empty_columns,
        }
    )


def list_annotations(raw):
    return [
        (
            item["description"],
            round(item["onset"], 3),
            round(item["duration"], 3),
            *item["ch_names"],
        )
        for item in raw.annotations
    ]
