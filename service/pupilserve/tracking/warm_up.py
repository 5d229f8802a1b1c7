"""Compiles the kernels and serialisers ahead of the first frame."""

import numpy as np

from pupilserve.gaze import tracker as gaze_tracker
from pupilserve.tracking.checkpoint import FORMAT, TrackState, write_checkpoint
from pupilserve.tracking.pipelines import FacePipeline, NearEyePipeline
from pupilserve.vision.coarse_search import search_disc_template
from pupilserve.vision.crop_selection import select_full_frame_crop
from pupilserve.vision.edge import PriorSigma, fit_edge
from pupilserve.vision.ellipse import Ellipse
from pupilserve.vision.eyelid_motion import measure_eyelid_motion, sample_sector_intensities
from pupilserve.vision.pixels import as_pixel_view


def compile_kernels() -> None:
    """Calls each kernel once, which compiles it or loads it from Numba's cache."""
    pixels, x, y, radius = as_pixel_view(np.zeros((64, 64), np.uint8)), 32.0, 32.0, 9.0
    select_full_frame_crop(pixels, 64, 64)
    fit_edge(pixels, Ellipse(x, y, radius, 0.0, 0.0), PriorSigma(0.1, 0.1, 0.1))
    search_disc_template(pixels, x, y, radius, 1.0)
    intensities = sample_sector_intensities(pixels, x, y, radius)
    measure_eyelid_motion(pixels, intensities, x, y, radius, x, y)
    gaze_tracker.compile_kernels()
    for pipeline_type in (NearEyePipeline, FacePipeline):
        for schedule_type in pipeline_type.schedule_types.values():
            write_checkpoint(TrackState(FORMAT, schedule_type()))
