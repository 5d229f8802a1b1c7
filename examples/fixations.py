"""Prints the fixations and saccades in a table's gaze columns. Requires pymovements.

python examples/fixations.py eye.csv > events.csv

The calibration's targets must have been in pixels of the screen that `SCREEN` describes.
"""

import sys

import polars as pl
import pymovements as pm

SCREEN = pm.Screen(1920, 1080, width_cm=53, height_cm=30, distance_cm=60, origin="upper left")
VELOCITY_THRESHOLD_DEG_S = 30
MIN_FIXATION_MS = 100
MIN_SACCADE_MS = 15

rows = pl.read_csv(sys.argv[1], infer_schema_length=None)
column_prefix = "gaze"
if "eye" in rows.columns:  # either eye's rows contain the combined gaze of both eyes
    rows, column_prefix = rows.filter(pl.col("eye") == pl.first("eye")), "both_gaze"
if f"{column_prefix}_x" not in rows.columns or rows[f"{column_prefix}_x"].is_null().all():
    sys.exit("this table has no gaze: track with --targets or --calibration")
# The first sample after a gap is set to null, so that no event spans the gap.
gaze_px = pl.when(pl.col("gap_s") == 0).then(
    pl.col(f"{column_prefix}_x", f"{column_prefix}_y").cast(float)
)
samples = rows.select((1000 * pl.col("elapsed_s")).round().cast(int).alias("time"), gaze_px)

rate_hz = 1 / rows["elapsed_s"].diff().median()
experiment = pm.Experiment(screen=SCREEN, sampling_rate=rate_hz)
gaze = pm.Gaze(samples, experiment, pixel_columns=samples.columns[1:])
gaze.pix2deg()
gaze.pos2vel("neighbors")
gaze.detect("ivt", velocity_threshold=VELOCITY_THRESHOLD_DEG_S, minimum_duration=MIN_FIXATION_MS)
gaze.detect(
    "microsaccades",
    threshold=(VELOCITY_THRESHOLD_DEG_S, VELOCITY_THRESHOLD_DEG_S),
    threshold_factor=1,
    minimum_duration=MIN_SACCADE_MS,
)
gaze.compute_event_properties(["amplitude", "peak_velocity"])
print(gaze.events.frame.sort("onset").write_csv(), end="")
