"""Refines a network's ellipse with the edge fit, and decides whether the size is valid."""

import math

import numpy as np

from pupilserve.vision.crop import CropTransform
from pupilserve.vision.edge import EdgeFit, PriorSigma, fit_edge
from pupilserve.vision.ellipse import Ellipse
from pupilserve.vision.images import Image
from pupilserve.vision.pixels import as_pixel_view
from pupilserve.vision.pupil_network import Prediction

MIN_INLIER_RATIO = 0.45  # to track the edge
VALID_INLIER_RATIO = 0.72  # for a valid size
HIGH_INLIER_RATIO = 0.85  # to override a network, or skip one
_MAX_VALID_SIZE_ERROR = 0.025
_MIN_VALID_VISIBLE_FRACTION = 0.8
SMALL_RADIUS_PX = 7.0  # the rays of a smaller pupil reach the limbus, so it needs more inliers
_AGREEMENT_RADII = 0.25

# The standard deviations of a network's ellipse.
_CENTRE_SIGMA_PER_ERROR = 1.2
_SIZE_SIGMA = 0.04
_SHAPE_SIGMA = 0.05
_WIDE_PRIOR = PriorSigma(centre=0.2, size=0.15, shape=0.1)

# When magnified, a large glint in a dark pupil resembles a bright pupil in a dark iris.
_SATURATION_FRACTION = 0.9  # of the data type's maximum
_MIN_GLARE_FRACTION = 0.04  # of the square around the network's ellipse
_GLARE_RADIUS_FACTORS = (1.4, 2.0, 2.8, 4.0)


def is_size_valid(edge: EdgeFit, visible_fraction: float) -> bool:
    return (
        edge.inlier_ratio >= VALID_INLIER_RATIO
        and edge.size_error < _MAX_VALID_SIZE_ERROR
        and edge.is_inside
        and visible_fraction > _MIN_VALID_VISIBLE_FRACTION
        # A small bright disc may be a glint.
        and (edge.contrast > 0 or edge.ellipse.mean_radius > SMALL_RADIUS_PX)
    )


def create_empty_fit(ellipse: Ellipse) -> EdgeFit:
    return EdgeFit(ellipse, inlier_ratio=0.0, size_error=1.0, contrast=0.0, is_inside=False)


def refine_ellipse(image: Image, prediction: Prediction, tracked: EdgeFit | None = None) -> EdgeFit:
    """The edge fit from the prediction's ellipse, or that ellipse if there are too few inliers.

    `tracked` is a fit to this image from the previous frame's ellipse. It is returned unless the
    prediction disagrees and leads to a better fit.
    """
    initial = prediction.ellipse
    if not (tracked and tracked.inlier_ratio >= VALID_INLIER_RATIO):
        return _fit_prediction(image, initial, prediction.error_px)
    radius = tracked.ellipse.mean_radius
    if math.dist(initial[:3], tracked.ellipse[:3]) < _AGREEMENT_RADII * radius:
        return tracked
    edge = _fit_prediction(image, initial, prediction.error_px)
    is_overlapping = math.dist(initial[:2], tracked.ellipse[:2]) < radius
    is_competing = edge.inlier_ratio >= VALID_INLIER_RATIO and edge.contrast * tracked.contrast > 0
    is_tracked_better = tracked.inlier_ratio > HIGH_INLIER_RATIO and not is_competing
    return tracked if is_overlapping and is_tracked_better else edge


def _fit_prediction(image: Image, initial: Ellipse, error_px: float) -> EdgeFit:
    pixels = as_pixel_view(image)
    centre_sigma = _CENTRE_SIGMA_PER_ERROR * error_px / initial.mean_radius
    edge = fit_edge(pixels, initial, PriorSigma(centre_sigma, _SIZE_SIGMA, _SHAPE_SIGMA))
    is_small = initial.mean_radius < SMALL_RADIUS_PX
    if (edge.inlier_ratio < VALID_INLIER_RATIO or not edge.is_inside) and not is_small:
        wide_fit = fit_edge(pixels, initial, _WIDE_PRIOR, wide=True)
        edge = wide_fit if wide_fit.inlier_ratio > HIGH_INLIER_RATIO else edge
    may_be_glint = edge.contrast < 0 or (edge.inlier_ratio < MIN_INLIER_RATIO and not is_small)
    if may_be_glint and _has_glare(image, initial):
        is_valid = edge.inlier_ratio >= VALID_INLIER_RATIO
        min_inlier_ratio = HIGH_INLIER_RATIO if is_valid else VALID_INLIER_RATIO
        for factor in _GLARE_RADIUS_FACTORS:
            enlarged = initial._replace(mean_radius=factor * initial.mean_radius)
            dark_fit = fit_edge(pixels, enlarged, _WIDE_PRIOR, abs(edge.contrast), wide=True)
            is_large = dark_fit.ellipse.mean_radius > SMALL_RADIUS_PX
            if dark_fit.inlier_ratio > min_inlier_ratio and is_large:
                return dark_fit
    if edge.inlier_ratio >= (VALID_INLIER_RATIO if is_small else MIN_INLIER_RATIO):
        return edge
    return create_empty_fit(initial)._replace(contrast=edge.contrast)


def _has_glare(image: Image, ellipse: Ellipse) -> bool:
    patch = CropTransform(ellipse.x, ellipse.y, ellipse.mean_radius / 4, 8, 8).sample_image(image)
    is_saturated = patch > _SATURATION_FRACTION * np.iinfo(patch.dtype).max
    return bool(np.mean(is_saturated) > _MIN_GLARE_FRACTION)
