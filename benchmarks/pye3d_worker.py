"""Runs pye3d in its virtual environment: pye3d_worker.py INPUT.npz OUTPUT.npz SETTINGS_JSON.

The input has `times_s`, `focal_px`, `frame_size`, and either `images` for Pupil Labs 2D or
`ellipses`. The settings are keyword arguments of pye3d's `Detector3D`.
"""

import json
import sys
import time

import numpy as np
from pupil_detectors import Detector2D
from pye3d.detector_3d import CameraModel, Detector3D

MIN_CONFIDENCE = 0.6  # the threshold that Pupil Labs' own software applies


def create_pupil_datum(x, y, semi_major, semi_minor, angle_deg, confidence):
    axes = (2 * semi_minor, 2 * semi_major)
    ellipse = {"center": (x, y), "axes": axes, "angle": angle_deg + 90}
    return {"ellipse": ellipse, "confidence": confidence, "location": (x, y)}


def run_pye3d(inputs, settings):
    frame_size, times_s = inputs["frame_size"].tolist(), inputs["times_s"].tolist()
    detector_2d = Detector2D({})
    detector_3d = Detector3D(CameraModel(float(inputs["focal_px"]), frame_size), **settings)
    axes, diameters_mm = np.full((len(times_s), 3), np.nan), np.full(len(times_s), np.nan)
    cpu_s = 0
    for index, timestamp_s in enumerate(times_s):
        if "images" in inputs:
            image = inputs["images"][index]
            datum = detector_2d.detect(image)
        elif inputs["ellipses"][index, -1] > 0:
            image = np.zeros(frame_size[::-1], np.uint8)
            datum = create_pupil_datum(*inputs["ellipses"][index].tolist())
        else:
            continue
        start_s = time.process_time()
        result = detector_3d.update_and_detect(datum | {"timestamp": timestamp_s}, image)
        cpu_s += time.process_time() - start_s
        if datum["confidence"] >= MIN_CONFIDENCE:
            axes[index], diameters_mm[index] = result["circle_3d"]["normal"], result["diameter_3d"]
    return {"axes": axes, "diameters_mm": diameters_mm, "cpu_s": cpu_s / len(times_s)}


if __name__ == "__main__":
    input_path, output_path, settings_json = sys.argv[1:]
    np.savez(output_path, **run_pye3d(dict(np.load(input_path)), json.loads(settings_json)))
