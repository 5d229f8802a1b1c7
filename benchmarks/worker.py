"""Runs systems for runner.py inside their virtual environment.

This module, and the factories that it loads, must run on the baselines' Python 3.11 and NumPy 1.
"""

import pkgutil
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection

import numpy as np

WARM_UP_FRAME_COUNT = 5


def serialize_frame(image, timestamp_s):
    """As built-in types, because NumPy 1 cannot unpickle the arrays of NumPy 2."""
    return image.tobytes(), image.dtype.str, image.shape, float(timestamp_s)


def deserialize_frame(content, dtype, shape, timestamp_s):
    return np.frombuffer(content, dtype).reshape(shape).copy(), timestamp_s


def run_system(factory, settings, frames):
    create_system = pkgutil.resolve_name(factory)
    process_frame, _ = create_system(**settings)
    for frame in frames[:WARM_UP_FRAME_COUNT]:  # model loading and compilation are not timed
        process_frame(*frame)
    process_frame, convert_output = create_system(**settings)
    start_s = time.process_time()
    outputs = [process_frame(image, timestamp_s) for image, timestamp_s in frames]
    cpu_s = (time.process_time() - start_s) / len(frames)
    return list(map(convert_output, outputs)), cpu_s


def serve_requests(connection):
    """A request without frames reuses those of the previous request."""
    frames = None
    with suppress(EOFError):
        while True:
            factory, settings, serialized_frames = connection.recv()
            if serialized_frames:
                frames = [deserialize_frame(*frame) for frame in serialized_frames]
            connection.send(run_system(factory, settings, frames))


if __name__ == "__main__":
    serve_requests(Connection(int(sys.argv[1])))
