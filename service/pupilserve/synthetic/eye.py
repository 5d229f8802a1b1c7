"""The eye renderer: an image and its exact ground truth from a style, a pose and a seed."""

import math
from dataclasses import astuple, dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from pupilserve.synthetic.eyelids import Eyelids
from pupilserve.synthetic.optics import Projection, create_projection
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

# The range of `visible_fraction` in which a pupil is labelled neither hidden nor visible.
_MAX_HIDDEN_FRACTION, _MIN_VISIBLE_FRACTION = 0.22, 0.42


@dataclass(frozen=True)
class PupilGroundTruth:
    """The pupil's ellipse, even if occluded. `visible_fraction` of its area is between the lids."""

    x: float
    y: float
    semi_major: float
    semi_minor: float
    angle_deg: float
    visible_fraction: float
    openness: float

    @property
    def radius(self) -> float:
        return math.sqrt(self.semi_major * self.semi_minor)

    @property
    def visibility_label(self) -> float:
        """1 or 0, or NaN where `visible_fraction` is ambiguous."""
        if self.visible_fraction > _MIN_VISIBLE_FRACTION:
            return 1
        return 0 if self.visible_fraction < _MAX_HIDDEN_FRACTION else math.nan


class Eye:
    """Renders one eye. `seed` determines its textures, its lashes and the sensor noise."""

    def __init__(self, style: Style | None = None, seed: int = 0) -> None:
        self.style = style or Style()
        self._seed = seed
        self._noise_rng = np.random.default_rng([seed, 0])
        self._shape = (self.style.height_px, self.style.width_px)
        self._rows, self._columns = np.indices(self._shape, "f")

    def render_frame(self, pose: Pose) -> tuple[Image, PupilGroundTruth]:
        """Returns a greyscale uint8 frame and its ground truth."""
        pose = Pose(*map(float, astuple(pose)))  # NumPy scalars would promote images to float64
        projection = create_projection(self.style, pose)
        style = replace(self.style, iris_radius_px=projection.iris_radius_px)
        x, y, semi_major, axis_ratio, angle_rad = projection.outline
        # Reseeding gives the same textures on every frame of a clip.
        rng = np.random.default_rng([self._seed, 1])
        eyelids = Eyelids(style, pose, projection.eye_centre_px, self._columns, self._rows, rng)
        eyeball, pupil_coverage = self._render_eyeball(style, projection, pose, eyelids, rng)
        self._add_glints(style, eyeball, x, y, pose, rng)
        image = eyelids.composite_eyeball(eyeball)
        self._add_glasses(image, rng)
        image = blur_image(image, style.blur_px)
        image += self._noise_rng.standard_normal(self._shape, "f") * style.noise_sigma

        iris_height = 2 * math.hypot(math.sin(angle_rad), axis_ratio * math.cos(angle_rad))
        visible_area = (pupil_coverage * eyelids.aperture).sum()
        truth = PupilGroundTruth(
            x=x,
            y=y,
            semi_major=semi_major,
            semi_minor=semi_major * axis_ratio,
            angle_deg=math.degrees(angle_rad) % 180,
            visible_fraction=float(visible_area / max(pupil_coverage.sum(), 1)),
            openness=min(1.0, eyelids.aperture_height / iris_height),
        )
        return (image.clip(0, 1) * 255 + 0.5).astype(np.uint8), truth

    def _render_eyeball(
        self, style: Style, projection: Projection, pose: Pose, eyelids: Eyelids, rng: Generator
    ) -> tuple[Image, Image]:
        """Returns the unoccluded sclera, iris and pupil, and the pupil's coverage."""
        major, minor = projection.unproject_pixels(self._columns, self._rows)
        dy, axis_ratio = self._rows - projection.outline.y, projection.outline.axis_ratio
        pupil_distance = np.sqrt(major * major + minor * minor) + 1e-6
        # Corneal refraction displaces the pupil from the iris's centre, more so at oblique angles.
        major_offset, minor_offset = rng.normal(0, 0.03, 2).tolist()
        apparent_shift = (1 - axis_ratio) * rng.uniform(0, 0.5) * (1 - pose.pupil_radius)
        minor_offset -= 0 if style.headset else apparent_shift  # ray tracing gives the exact shift
        flattening = (dy / style.iris_radius_px) ** 2 * (style.iris_aspect_ratio**-2 - 1)
        iris_distance = np.sqrt(
            (major - major_offset) ** 2 + (minor - minor_offset) ** 2 + flattening
        )

        image = style.sclera_intensity * (1 - rng.uniform(0, 0.6) * eyelids.corner_proximity)
        sclera_texture = generate_smooth_noise(rng, self._shape, style.iris_radius_px / 2)
        image *= 1 + sclera_texture * rng.uniform(0, 0.05)
        polar_texture = generate_smooth_noise(rng, (32, 256), rng.uniform(2, 7))
        polar_texture += generate_smooth_noise(rng, (32, 256), 14) / 2
        polar_columns = (np.arctan2(minor, major) + np.float32(math.pi)) * (255 / math.tau)
        # 0 at the pupil's edge and 1 at the limbus.
        radial_position = (pupil_distance - pose.pupil_radius) / (1 - pose.pupil_radius)
        polar_rows = radial_position * rng.uniform(5, 30)
        texture = cv2.remap(
            polar_texture, polar_columns, polar_rows, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
        )
        iris = 1 + texture * style.iris_texture + major * rng.normal(0, 0.08)
        collarette = compute_gaussian(radial_position - rng.uniform(0.15, 0.45), 0.2)
        iris += collarette * rng.normal(0.03, 0.1)
        limbal_ring = compute_gaussian(iris_distance - 1, rng.uniform(0.1, 0.4))
        iris -= limbal_ring * rng.uniform(0, 0.35)
        iris_coverage = compute_coverage(1 - iris_distance, style.limbus_softness)
        blend_intensity(image, iris_coverage, iris * style.iris_intensity)

        # Dividing by the gradient of `pupil_distance` antialiases the edge over one pixel.
        gradient = np.sqrt(major * major + (minor / axis_ratio) ** 2) / pupil_distance + 1e-6
        pupil_coverage = compute_coverage(
            (pose.pupil_radius - pupil_distance) * style.iris_radius_px / gradient
        )
        contrast = style.iris_intensity - style.pupil_intensity
        pupil = style.pupil_intensity + minor * (contrast * rng.normal(0, 0.1))
        blend_intensity(image, pupil_coverage, pupil)
        return image, pupil_coverage

    def _add_glints(
        self, style: Style, image: Image, x: float, y: float, pose: Pose, rng: Generator
    ) -> None:
        # Corneal reflections move about half as far as the pupil, which is at (x, y).
        centre = np.array([x, y]) - 0.4 * style.iris_radius_px * np.array(
            [pose.gaze_x, pose.gaze_y]
        )
        centre += rng.normal(0, 0.18, 2) * style.iris_radius_px
        ring_radius_px = rng.uniform(0.05, 0.3 + 0.07 * style.glint_count) * style.iris_radius_px
        phase_rad, intensity = rng.uniform(0, math.tau), rng.uniform(0.7, 2.5)
        for index in range(style.glint_count):
            angle_rad = phase_rad + math.tau * index / style.glint_count + rng.normal(0, 0.3)
            glint_x = centre[0] + ring_radius_px * math.cos(angle_rad)
            glint_y = centre[1] + ring_radius_px * math.sin(angle_rad)
            radius_px = style.glint_radius * style.iris_radius_px * rng.uniform(0.7, 1.2)
            softness_px = 1 + radius_px * rng.uniform(0.2, 1.2)
            paint_disc(image, glint_x, glint_y, radius_px, intensity, softness_px)

    def _add_glasses(self, image: Image, rng: Generator) -> None:
        style = self.style
        centre = np.array([style.width_px, style.height_px]) / 2
        if style.has_glasses:
            angles_rad = np.linspace(0, math.tau, 40)
            circle = np.stack([np.cos(angles_rad), np.sin(angles_rad)], 1)
            superellipse = np.sign(circle) * abs(circle) ** rng.uniform(0.4, 1)
            rim = superellipse * rng.uniform((3, 1.8), (4.5, 3)) + rng.normal(0, 0.35, 2)
            rim_px = centre + rim * style.iris_radius_px
            width_px = rng.uniform(0.06, 0.5) * style.iris_radius_px
            coverage = rasterise_polylines(self._shape, rim_px[None], width_px)
            blend_intensity(image, blur_image(coverage, 1.5), rng.uniform(0, 1) ** 2)
        for _ in range(style.reflection_count):
            x, y = (centre + rng.normal(0, 1.1, 2) * style.iris_radius_px).tolist()
            radius_px = rng.uniform(0.08, 0.45) * style.iris_radius_px
            if rng.random() < 0.6:
                radius_px *= style.glare_scale
                intensity = rng.uniform(0.9, 1.5)
                paint_disc(image, x, y, radius_px, intensity, radius_px * rng.uniform(0.3, 2))
            else:  # the translucent reflection of a window or a screen
                half_width, half_height = (radius_px * rng.uniform(1, 5, 2)).tolist()
                distance_px = np.minimum(
                    half_width - abs(self._columns - x), half_height - abs(self._rows - y)
                )
                image += compute_coverage(distance_px, rng.uniform(2, 14)) * rng.uniform(0.05, 0.3)
