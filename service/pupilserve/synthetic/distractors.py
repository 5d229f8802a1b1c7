"""Negative samples: scenes with no eye or face."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from pupilserve.synthetic.texture import (
    blend_intensity,
    blur_image,
    generate_smooth_noise,
    paint_disc,
    rasterise_polylines,
    sample_log_uniform,
)
from pupilserve.vision.images import Image

_CHARACTERS = list(string.ascii_letters + " " * 10)


def render_distractors(rng: Generator, shape: tuple[int, int]) -> Image:
    """A hard negative (uint8): shaded objects whose rims and seams resemble a closed eye."""
    image = _generate_surface(rng, shape)
    painters = (
        *[_paint_nested_ellipses] * 3,
        *[_paint_quadrilateral] * 2,
        _paint_curve,
        _paint_lattice,
        _paint_text,
        _paint_fur,
        _paint_highlights,
    )
    for index in rng.integers(len(painters), size=rng.choice([1, 2, 2, 3, 5, 9])):
        painters[index](image, rng)
    scene: Image = blur_image(image, sample_log_uniform(rng, 0.4, 3)).clip(0, 1) * 255
    return scene.astype(np.uint8)


def render_clutter_scene(rng: Generator, shape: tuple[int, int]) -> Image:
    """A uint8 scene with no eye or face: uniform, a covered lens, noise, fur or random shapes."""
    image = np.full(shape, rng.uniform(0, 1), "f")
    for _ in range(rng.integers(4)):
        noise = generate_smooth_noise(rng, shape, sample_log_uniform(rng, 1, 200))
        image += noise * sample_log_uniform(rng, 0.01, 0.25)
    for _ in range(rng.choice([0, 0, 2, 6, 20])):
        origin, size_px = rng.uniform(0, shape[::-1]), sample_log_uniform(rng, 5, 120)
        intensity, shape_type = rng.uniform(0, 1), rng.integers(4)
        if shape_type == 0:  # a polygon
            vertices = (origin + rng.normal(0, size_px, (rng.integers(3, 6), 2))).astype(np.int32)
            cv2.fillPoly(image, [vertices], intensity)
        elif shape_type == 1:  # an integrated random walk
            points = origin + rng.normal(0, size_px / 8, (6, 2)).cumsum(0).cumsum(0)
            coverage = rasterise_polylines(shape, points[None], sample_log_uniform(rng, 1, 12))
            blend_intensity(image, coverage, intensity)
        elif shape_type == 2:  # fur
            roots = origin + rng.normal(0, size_px, (rng.integers(5, 200), 1, 2))
            hair_offsets = rng.normal(rng.normal(0, 8, 2), 3, (len(roots), 3, 2)).cumsum(1)
            blend_intensity(image, rasterise_polylines(shape, roots + hair_offsets, 1), intensity)
        else:
            softness_px = size_px * rng.uniform(0.15, 1)
            paint_disc(image, origin[0], origin[1], size_px / 3, intensity, softness_px)
    scene: Image = blur_image(image, sample_log_uniform(rng, 0.3, 3)).clip(0, 1) * 255
    return scene.astype(np.uint8)


def _generate_surface(rng: Generator, shape: tuple[int, ...]) -> Image:
    """Low-frequency shading plus a fine texture, which is sometimes elongated along x."""
    shading = generate_smooth_noise(rng, shape, sample_log_uniform(rng, 60, 300))
    surface = 1 + shading * rng.uniform(0, 0.3)
    texture_shape = (shape[0], shape[1] // int(rng.choice([1, 1, 8])))
    texture = generate_smooth_noise(rng, texture_shape, sample_log_uniform(rng, 1.5, 12))
    surface += cv2.resize(texture, shape[::-1]) * sample_log_uniform(rng, 0.005, 0.15)
    return surface * np.float32(rng.uniform(0.05, 0.9))


def _paint_polygon(image: Image, vertices: Image, rng: Generator) -> None:
    """Paints a drop shadow, then a textured fill, and sometimes a bright or dark outline."""
    coverage = cv2.fillPoly(np.zeros(image.shape, "f"), [vertices.astype(np.int32)], 1)
    shadow = np.roll(coverage, rng.integers(-12, 13, 2), (0, 1))
    image *= 1 - blur_image(shadow, sample_log_uniform(rng, 1, 8)) * rng.uniform(0, 0.9)
    blend_intensity(image, coverage, _generate_surface(rng, image.shape))
    if rng.random() < 0.6:
        closed_polyline = np.vstack([vertices, vertices[:1]])
        outline = rasterise_polylines(
            image.shape, closed_polyline[None], sample_log_uniform(rng, 1, 12)
        )
        opacity = (0.6 + 0.3 * generate_smooth_noise(rng, image.shape, 60)).clip(0, 1)
        blend_intensity(image, outline * opacity, rng.uniform(0, 1.2))


def _sample_position(image: Image, rng: Generator) -> Image:
    position: Image = rng.uniform(0, image.shape[::-1])
    return position


def _paint_nested_ellipses(image: Image, rng: Generator) -> None:
    """Resembles a plate or a bowl."""
    centre, radius_px = _sample_position(image, rng), sample_log_uniform(rng, 70, 350)
    axis_ratio, angle_deg = rng.uniform(0.25, 1), int(rng.normal(0, 30))
    for _ in range(rng.integers(1, 4)):
        axes = (int(radius_px), int(radius_px * axis_ratio))
        vertices = cv2.ellipse2Poly(centre.astype(int).tolist(), axes, angle_deg, 0, 360, 4)
        _paint_polygon(image, np.array(vertices), rng)
        centre = centre + rng.normal(0, 0.1 * radius_px, 2)
        radius_px *= rng.uniform(0.7, 0.95)


def _paint_quadrilateral(image: Image, rng: Generator) -> None:
    size = (sample_log_uniform(rng, 10, 400), sample_log_uniform(rng, 10, 400))
    corners = cv2.boxPoints((_sample_position(image, rng).tolist(), size, rng.normal(0, 15)))
    _paint_polygon(image, corners + rng.normal(0, 0.04 * min(size), (4, 2)), rng)


def _paint_curve(image: Image, rng: Generator) -> None:
    """An integrated random walk, which resembles a cable."""
    steps = rng.normal(0, 14, 2) + rng.normal(0, 2.5, (24, 2)).cumsum(0)
    offsets = steps.cumsum(0)
    points = _sample_position(image, rng) + offsets - offsets[12]
    coverage = rasterise_polylines(image.shape, points[None], sample_log_uniform(rng, 1, 14))
    blend_intensity(image, coverage, rng.random() ** 2)


def _paint_lattice(image: Image, rng: Generator) -> None:
    """Sets of parallel lines, which resemble tiles, shelves, blinds or a mast."""
    intensity, width_px = rng.random(), sample_log_uniform(rng, 1, 7)
    centre = _sample_position(image, rng)
    for _ in range(rng.integers(1, 4)):
        angle_rad, line_count = rng.uniform(0, np.pi), rng.integers(2, 14)
        direction = np.array([np.cos(angle_rad), np.sin(angle_rad)])
        spacing_px = sample_log_uniform(rng, 8, 70)
        normal_offsets = (np.arange(line_count) - line_count / 2)[:, None, None] * spacing_px
        end_offsets = np.array([[-1], [1]]) * sample_log_uniform(rng, 30, 400)
        lines = centre + normal_offsets * direction[::-1] * (1, -1) + end_offsets * direction
        lines += rng.normal(0, 2, lines.shape)
        blend_intensity(image, rasterise_polylines(image.shape, lines, width_px), intensity)


def _paint_text(image: Image, rng: Generator) -> None:
    mask, scale = np.zeros(image.shape, np.uint8), sample_log_uniform(rng, 0.4, 3)
    x, y = (_sample_position(image, rng) / 2).astype(int).tolist()
    for line_index in range(rng.integers(1, 9)):
        text = "".join(rng.choice(_CHARACTERS, rng.integers(3, 30)))
        font = int(rng.integers(8))
        cv2.putText(mask, text, (x, y + int(35 * scale * line_index)), font, scale, 255)
    blend_intensity(image, mask / np.float32(255), np.float64(rng.choice([0.05, 0.05, 0.95])))


def _paint_fur(image: Image, rng: Generator) -> None:
    stripes = generate_smooth_noise(rng, image.shape, sample_log_uniform(rng, 20, 80))
    image *= 1 - (stripes * rng.uniform(0, 1)).clip(0, 0.8)
    roots = rng.uniform(0, image.shape[::-1], (rng.integers(50, 900), 1, 2))
    hair_offsets = rng.normal(rng.normal(0, 7, 2), 2, (len(roots), 4, 2)).cumsum(1)
    coverage = rasterise_polylines(image.shape, roots + hair_offsets, 1) * rng.uniform(0.1, 0.6)
    blend_intensity(image, coverage, rng.random())


def _paint_highlights(image: Image, rng: Generator) -> None:
    for _ in range(rng.integers(1, 7)):
        radius_px = sample_log_uniform(rng, 1.5, 14)
        x, y = _sample_position(image, rng).tolist()
        paint_disc(image, x, y, radius_px, 1.5, radius_px * rng.uniform(0.3, 2))
