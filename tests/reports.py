"""A report of synthetic results, for recordings that are too long to track in a test."""

import math

import numpy as np

from pupilserve.recordings.frames import Frame
from pupilserve.recordings.info import Clock, EyeInfo, RecordingInfo
from pupilserve.recordings.statistics import RecordingStatistics, Summary
from pupilserve.recordings.writers.report import ReportWriter
from pupilserve.recordings.writers.samples import SampleSpool
from pupilserve.results import Closure, Pupil, Result

RATE_HZ = 30
BLINK_INTERVAL_FRAMES = 75
OUTLIER_FRAME = 45_040
"""The one frame whose pupil is larger."""


def write_synthetic_report(path, frame_count):
    eye, image = EyeInfo("", Clock("the test", RATE_HZ)), np.zeros((48, 64), np.uint8)
    samples, statistics = SampleSpool(), RecordingStatistics(0, eye, 100)
    report = ReportWriter(path, RecordingInfo("long", (eye,)), samples)
    for index in range(frame_count):
        at_s, radius = 100 + index / RATE_HZ, 23.5 if index == OUTLIER_FRAME else 20
        pupil = Pupil(32 + math.sin(index), 24, radius, radius, radius, 0, 0.9)
        blink = Closure("blink", at_s - 0.2, 0.1) if index % BLINK_INTERVAL_FRAMES == 10 else None
        fields = {"pupil": pupil, "size_valid": True, "state": "open", "closure": blink}
        frame = Frame(image, at_s)
        row = statistics.add_frame(frame, Result(index, at_s, "detected", **fields))
        report.write_frame(frame, [row])
        report.write_row(row)
        samples.write_row(row)
    summary = Summary((statistics,), stop_reason="the <b>power</b> failed")
    report.close(summary)
    samples.close(summary)
    return path
