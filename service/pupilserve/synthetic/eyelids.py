"""Renders the layers in front of the eyeball: skin, lids, lashes and brow."""

import math

import numpy as np
from numpy.random import Generator

from pupilserve.synthetic.style import Pose, Style
from pupilserve.synthetic.texture import (
    blend_intensity,
    blur_image,
    compute_coverage,
    compute_gaussian,
    generate_smooth_noise,
    paint_disc,
    rasterise_polylines,
)
from pupilserve.vision.images import Image


class Eyelids:
    """Two skewed parabolas that meet at the eye's corners.

    The coordinates are in iris radii from the eye's centre: `u` along the eye and `v` downwards.
    """

    def __init__(
        self,
        style: Style,
        pose: Pose,
        centre_px: tuple[float, float],
        columns: Image,
        rows: Image,
        rng: Generator,
    ) -> None:
        self._style, self._opening, self._centre_px, self._rng = (
            style,
            pose.lid_opening,
            centre_px,
            rng,
        )
        self._cos, self._sin = math.cos(style.roll_rad), math.sin(style.roll_rad)
        dx = (columns - centre_px[0]) / style.iris_radius_px
        dy = (rows - centre_px[1]) / style.iris_radius_px
        self._u = dx * self._cos + dy * self._sin
        self._v = dy * self._cos - dx * self._sin
        self._skew = rng.uniform(-0.3, 0.3)

        # Both lids follow vertical gaze, and the lower lid rises slightly during a blink.
        self._open_upper_v = -style.upper_lid + 0.6 * pose.gaze_y
        blink_elevation = rng.uniform(0.05, 0.5) * (1 - pose.lid_opening)
        self._lower_v = style.lower_lid + 0.3 * pose.gaze_y - blink_elevation
        self.aperture_height = pose.lid_opening * max(self._lower_v - self._open_upper_v, 0)
        self._upper_v = self._lower_v - self.aperture_height

        # Signed vertical distances from the lid margins, positive towards the aperture.
        self._upper_distance = self._v - self._compute_margin_v(self._u, self._upper_v)
        self._lower_distance = self._compute_margin_v(self._u, self._lower_v) - self._v
        self.corner_proximity = np.minimum((self._u / style.half_width) ** 2, 1)
        self._margin_mask = compute_coverage(style.half_width - abs(self._u), 0.5)
        lid_coverage = compute_coverage(-self._upper_distance * style.iris_radius_px)
        lid_coverage += compute_coverage(-self._lower_distance * style.iris_radius_px)
        self.aperture = np.maximum(1 - lid_coverage, 0)

    def composite_eyeball(self, eyeball: Image) -> Image:
        """Returns the skin, lids and lashes, with `eyeball` visible through the aperture."""
        style, rng = self._style, self._rng
        image = self._render_skin()
        shadow = compute_gaussian(self._upper_distance, rng.uniform(0.15, 0.7))
        shadow *= rng.uniform(0, 1.3)
        blend_intensity(image, self.aperture, eyeball * (1 - shadow * style.shading))

        margin_width = rng.uniform(0.03, 0.14) + 0.15 * style.mascara
        upper_margin = compute_gaussian(self._upper_distance + 0.8 * margin_width, margin_width)
        upper_opacity = max(style.lid_margin_opacity, 0.95 * style.mascara)
        image *= 1 - upper_margin * self._margin_mask * upper_opacity
        lower_margin = compute_gaussian(self._lower_distance + 0.2, margin_width)
        lower_opacity = rng.uniform(0, 0.2) + 0.6 * style.mascara
        image *= 1 - lower_margin * self._margin_mask * lower_opacity

        # The upper lashes rotate downwards as the lid closes.
        closed_lift = rng.uniform(-1, 0.4)
        lift = closed_lift + (style.lash_lift - closed_lift) * self._opening
        self._add_lash_band(image, lift)
        self._add_lashes(image, self._upper_v - 0.05, style.lash_count, -lift, style.lash_length)
        lower_lash_count = int(style.lash_count * rng.uniform(0, 0.5))
        self._add_lashes(image, self._lower_v + 0.18, lower_lash_count, 0.8, style.lash_length / 2)

        # The tear film on the lid margin gives specular reflections, even on a closed eye.
        for u in rng.normal(0, 0.3, rng.choice([0, 0, 1, 2, 2, 5])) * style.half_width:
            v = self._compute_margin_v(np.array(u), self._lower_v)
            x, y = self._to_pixels(np.array(u), v).tolist()
            radius_px = style.glint_radius * style.iris_radius_px * rng.uniform(0.3, 1.2)
            paint_disc(image, x, y, radius_px, 1.6, 2)
        return image

    def _compute_margin_v(self, u: Image, centre_v: float) -> Image:
        """Evaluates the lid margin that passes through (0, `centre_v`) and both corners."""
        style = self._style
        normalised_u = u / style.half_width
        profile = 1 - normalised_u * normalised_u
        profile *= 1 + self._skew * np.clip(normalised_u, -1, 1)
        v: Image = style.corner_offset_y + (centre_v - style.corner_offset_y) * profile
        return v

    def _to_pixels(self, u: Image, v: Image) -> Image:
        style = self._style
        x = (u * self._cos - v * self._sin) * style.iris_radius_px + self._centre_px[0]
        y = (u * self._sin + v * self._cos) * style.iris_radius_px + self._centre_px[1]
        return np.stack([x, y], -1)

    def _render_skin(self) -> Image:
        style, rng, shape = self._style, self._rng, self._u.shape
        skin = 1 + generate_smooth_noise(rng, shape, 2.2 * style.iris_radius_px) * (
            0.3 * style.shading
        )
        skin += generate_smooth_noise(rng, shape, 0.5 * style.iris_radius_px) * (
            0.4 * style.skin_texture
        )
        skin += generate_smooth_noise(rng, shape, rng.uniform(1.5, 5)) * style.skin_texture
        envelope = compute_gaussian(self._u, 1.3 * style.half_width)
        for _ in range(2):
            margin_v = self._compute_margin_v(self._u, self._open_upper_v)
            crease_distance = self._v - margin_v + rng.uniform(0.25, 1.1)
            depth = rng.uniform(0, 0.5) ** 1.5 * (0.5 + self._opening)
            skin *= 1 - compute_gaussian(crease_distance, rng.uniform(0.04, 0.3)) * envelope * depth
        fold_distance = self._lower_distance + rng.uniform(0.4, 1.2)
        lower_fold = compute_gaussian(fold_distance, rng.uniform(0.06, 0.4))
        lower_rim = compute_gaussian(self._lower_distance + 0.08, 0.08)
        lower_shading = lower_rim * rng.uniform(-0.1, 0.3) - lower_fold * rng.uniform(0, 0.2)
        skin *= 1 + lower_shading * envelope
        socket_shadow = compute_gaussian(self._upper_distance, rng.uniform(0.4, 1.6)) * envelope
        skin *= 1 - socket_shadow * (style.shading * rng.uniform(-0.2, 0.9))
        lid_highlight = compute_gaussian(self._upper_distance + rng.uniform(0.5, 1), 0.5)
        lid_highlight *= compute_gaussian(self._u, 1.2)
        skin *= 1 + lid_highlight * (rng.uniform(0, 0.5) * (1 - self._opening))
        for side in (-1, 1):
            shadow_u = side * style.half_width * rng.uniform(0.85, 1.3)
            shadow = compute_gaussian(self._u - shadow_u, 0.6)
            shadow *= compute_gaussian(self._v - style.corner_offset_y, rng.uniform(0.2, 1.2))
            skin *= 1 - shadow * (style.shading * rng.uniform(0, 1.2))
        self._add_brow(skin)
        for x, y in rng.uniform(0, shape[::-1], (rng.choice([0, 0, 1, 3]), 2)).tolist():
            # A mole, a nostril or a shadow.
            radius_px = rng.uniform(0.04, 0.5) * style.iris_radius_px
            intensity = rng.uniform(0.1, 0.8)
            paint_disc(skin, x, y, radius_px, intensity, radius_px * rng.uniform(0.4, 2))
        return skin * style.skin_intensity

    def _add_brow(self, skin: Image) -> None:
        style, rng = self._style, self._rng
        height, thickness = rng.uniform(2.0, 3.8), rng.uniform(0.2, 0.55)
        band = compute_gaussian(self._v + height - 0.07 * self._u * self._u, 1.3 * thickness)
        band *= compute_gaussian(self._u, 3.5)
        skin *= 1 - band * (style.brow_opacity * rng.uniform(0.3, 0.9))
        u = rng.uniform(-3, 3, (150, 1))
        v = rng.normal(0.07 * u * u - height, 0.7 * thickness)
        tip_offsets = rng.normal((0.5, -0.15), 0.15, (150, 2))
        hairs = self._to_pixels(u + tip_offsets[:, :1] * (0, 1), v + tip_offsets[:, 1:] * (0, 1))
        coverage = rasterise_polylines(skin.shape, hairs, 0.018 * style.iris_radius_px)
        skin *= 1 - coverage * (0.7 * style.brow_opacity)

    def _add_lash_band(self, image: Image, lift: float) -> None:
        """A dark band of unresolved lashes, which makes a closed eye resemble a narrow open one."""
        style, rng = self._style, self._rng
        thickness = rng.uniform(0.08, 0.4) * (1 - 0.5 * self._opening)
        peak_u = rng.normal(0, 0.5)
        envelope = compute_gaussian(self._u - peak_u, rng.uniform(0.4, 1) * style.half_width)
        distance = (self._upper_distance + lift * thickness) / (0.3 + envelope)
        band = compute_gaussian(distance, thickness)
        feature_size_px = rng.uniform(0.15, 0.8) * style.iris_radius_px
        texture = 1 + generate_smooth_noise(rng, image.shape, feature_size_px) * 0.2
        image *= 1 - np.minimum(band * envelope * texture * (1.2 * style.lash_band_opacity), 0.92)

    def _add_lashes(
        self, image: Image, margin_v: float, lash_count: int, direction_v: float, length: float
    ) -> None:
        style, rng = self._style, self._rng
        u = rng.uniform(-0.85, 0.95, (lash_count, 1)) * style.half_width
        v = self._compute_margin_v(u, margin_v) + rng.normal(0, 0.03, u.shape)
        lengths = length * rng.uniform(0.4, 1.1, u.shape)
        direction_u = rng.normal(0.22 * u + rng.normal(0, 0.3), 0.2)
        t = np.linspace(0, 1, 5)  # the curve parameter, from root to tip
        curl = rng.uniform(0, 0.6) * t * (1 - t)
        dv = lengths * (rng.normal(direction_v, 0.15, u.shape) * t + curl)
        polylines = self._to_pixels(u + lengths * direction_u * t**1.5, v + dv)
        width_px = style.lash_width * style.iris_radius_px * (1 + style.mascara)
        coverage = rasterise_polylines(image.shape, polylines, width_px)
        coverage = blur_image(coverage, rng.uniform(0.4, 1.3))
        image *= 1 - coverage * max(style.lash_opacity, style.mascara)
