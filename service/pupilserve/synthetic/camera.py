"""Simulated camera degradations. Each function takes and returns a greyscale uint8 image."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from pupilserve.synthetic.texture import blur_image, sample_log_uniform
from pupilserve.vision.images import Image

_INTENSITIES = np.linspace(0, 1, 256, dtype="f")
_NOISE_FIELD_SIDE_PX = 1024


def apply_motion_blur(image: Image, length_px: float, angle_rad: float) -> Image:
    """Convolves with a symmetric line kernel, so that the centroid of a shape does not move."""
    radius_px = math.ceil(length_px / 2)
    dy, dx = np.indices((2 * radius_px + 1, 2 * radius_px + 1), "f") - radius_px
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    kernel = (length_px / 2 + 0.5 - abs(dx * cos + dy * sin)).clip(0, 1)
    kernel *= (1 - abs(dy * cos - dx * sin)).clip(0, 1)
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def degrade_image(
    image: Image, rng: Generator, max_pixel_size_px: float, augmentation_strength: float = 1.0
) -> Image:
    """Applies random exposure, blur, downsampling, noise and JPEG compression. Labels stay valid.

    `max_pixel_size_px` is the largest downsampling factor, and also scales the blur.
    `augmentation_strength` multiplies the maximum noise, and the probabilities of blur,
    downsampling and compression.
    """
    height, width = image.shape
    image = _randomise_exposure(image, rng)
    if rng.random() < 0.3 * augmentation_strength:
        image = blur_image(image, sample_log_uniform(rng, 0.4, 0.6 * max_pixel_size_px))
    if rng.random() < 0.1 * augmentation_strength:
        length_px = rng.uniform(2, 3 * max_pixel_size_px)
        image = apply_motion_blur(image, length_px, rng.uniform(0, math.pi))
    if rng.random() < 0.3 * augmentation_strength:
        pixel_size_px = rng.uniform(1.2, max_pixel_size_px)
        size = (round(width / pixel_size_px), round(height / pixel_size_px))
        image = cv2.resize(blur_image(image, 0.4 * pixel_size_px), size)
    _, image_sigma = cv2.meanStdDev(image)
    noise_sigma = image_sigma.item() * sample_log_uniform(rng, 0.01, 0.25 * augmentation_strength)
    image = _add_noise(image, rng, noise_sigma)
    if rng.random() < 0.2 * augmentation_strength:
        jpeg_options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))]
        image = np.asarray(cv2.imdecode(cv2.imencode(".jpg", image, jpeg_options)[1], 0))
    return cv2.resize(image, (width, height))


def _randomise_exposure(image: Image, rng: Generator) -> Image:
    """Applies random gamma, saturation, contrast reduction and non-uniform illumination."""
    tone_curve = _INTENSITIES ** sample_log_uniform(rng, 0.55, 1.7)
    if rng.random() < 0.25:
        tone_curve = np.minimum(tone_curve * rng.uniform(1, 1.7), 1)
    if rng.random() < 0.55:
        contrast = sample_log_uniform(rng, 0.15, 1)
        # Glints can saturate the sensor even in an underexposed image.
        is_saturated = (_INTENSITIES > 0.97) * (rng.random() < 0.5)
        black_offset = (1 - contrast) * rng.random() ** 3
        tone_curve = np.maximum(tone_curve * contrast + black_offset, is_saturated)
    image = cv2.LUT(image, (tone_curve * 255 + 0.5).astype(np.uint8))
    if rng.random() < 0.6:
        attenuation_grid = rng.random((rng.integers(2, 5), rng.integers(2, 5)))
        illumination = (255 * (1 - attenuation_grid * rng.uniform(0.1, 0.8))).astype(np.uint8)
        gain = 255 / int(illumination.max())
        image = cv2.multiply(image, cv2.resize(illumination, image.shape[::-1]), scale=gain / 255)
    return image


@cache
def _get_noise_field() -> Image:
    """Cached, because sampling noise for each image would cost more than all the other steps."""
    shape = (_NOISE_FIELD_SIDE_PX, _NOISE_FIELD_SIDE_PX)
    return np.random.default_rng(0).standard_normal(shape, "f")


def _add_noise(image: Image, rng: Generator, sigma: float) -> Image:
    height, width = image.shape
    top = rng.integers(_NOISE_FIELD_SIDE_PX - height)
    left = rng.integers(_NOISE_FIELD_SIDE_PX - width)
    noise = _get_noise_field()[top : top + height, left : left + width]
    return cv2.addWeighted(image, 1, noise, sigma, 0, dtype=cv2.CV_8U)
