"""Prints an alarm once the eyes have been closed for one second, before they reopen.

python examples/alarm_on_closure.py driver.mp4 [--near-eye] [--server 127.0.0.1:50051]
"""

import argparse

import av

import pupilserve

ALARM_AFTER_S = 1.0

parser = argparse.ArgumentParser()
parser.add_argument("video")
parser.add_argument("--near-eye", action="store_true", help="The video shows one eye, not a face.")
parser.add_argument("--server", default="127.0.0.1:50051")
arguments = parser.parse_args()

with av.open(arguments.video) as video, pupilserve.Client(arguments.server) as client:
    frames = ((frame.to_ndarray(format="gray"), frame.time) for frame in video.decode(video=0))
    is_alarm_active = False
    # With a camera, add live=True.
    for result in client.track(frames, face=not arguments.near_eye):
        if result.closed_for_s is None:
            continue  # the eyes were not detected, so the alarm's state does not change
        if result.closed_for_s >= ALARM_AFTER_S and not is_alarm_active:
            is_alarm_active = True
            print(f"ALARM at {result.timestamp_s:.2f} s", flush=True)
        elif result.state == "open" and is_alarm_active:
            is_alarm_active = False
            print(f"open again at {result.timestamp_s:.2f} s", flush=True)
