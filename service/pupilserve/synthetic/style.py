"""The renderer's parameters: an eye's appearance, its optics and its pose."""

import math
from dataclasses import dataclass
from typing import Self

from numpy.random import Generator

from pupilserve.synthetic.texture import sample_log_uniform


@dataclass(frozen=True)
class Pose:
    """The state that varies between frames. Lengths are in iris radii unless a unit is named."""

    gaze_x: float = 0.0  # the pupil's offset from the eye's centre
    gaze_y: float = 0.0
    pupil_radius: float = 0.38
    lid_opening: float = 1.0  # from 0 (closed) to 1
    # The eye's translation in a headset camera's frame.
    slip_x_mm: float = 0.0
    slip_y_mm: float = 0.0
    slip_z_mm: float = 0.0


@dataclass(frozen=True)
class Headset:
    """A near-eye pinhole camera, and the optical model of the eye."""

    focal_px: float = 283.0
    distance_mm: float = 30.0  # from the camera to the pupil's rest position
    rotation_centre_depth_mm: float = 13.5  # from the corneal apex to the centre of rotation
    pupil_depth_mm: float = 3.4  # from the apex to the pupil
    cornea_radius_mm: float = 7.8  # of curvature, at the apex
    asphericity: float = -0.25
    refractive_index: float = 1.336
    pupil_offset_mm: tuple[float, float] = (0.0, 0.0)
    pupil_ellipticity: tuple[float, float] = (0.0, 0.0)  # along x, and along a diagonal
    # `rotation_centre_depth_mm` minus the depth of the centre of vertical rotation.
    vertical_pivot_offset_mm: float = 0.0
    kappa_deg: tuple[float, float] = (5.0, 1.5)  # from the line of sight to the optical axis

    @classmethod
    def sample_headset(cls, rng: Generator, focal_px: float) -> Self:
        """Samples from approximately the distribution of adult eyes."""
        return cls(
            focal_px=focal_px,
            distance_mm=rng.uniform(27, 34),
            rotation_centre_depth_mm=rng.normal(cls.rotation_centre_depth_mm, 0.4),
            pupil_depth_mm=rng.normal(cls.pupil_depth_mm, 0.25),
            cornea_radius_mm=rng.normal(cls.cornea_radius_mm, 0.25),
            asphericity=rng.normal(cls.asphericity, 0.1),
            pupil_offset_mm=(rng.normal(0, 0.15), rng.normal(0, 0.1)),
            kappa_deg=(rng.normal(5, 1.5), rng.normal(1.5, 1)),
        )


@dataclass(frozen=True)
class Style:
    """The defaults give a clean infrared eye. Lengths are in iris radii, intensities 0 to 1."""

    width_px: int = 320
    height_px: int = 240
    iris_radius_px: float = 50.0
    iris_aspect_ratio: float = 1.0  # height over width
    roll_rad: float = 0.05
    # The sine of the camera's angle from the eye's axis, along x and y.
    slant_x: float = 0.0
    slant_y: float = 0.0
    half_width: float = 2.6  # from the eye's centre to a corner
    # The distances from the eye's centre to the margins of the open lids.
    upper_lid: float = 0.9
    lower_lid: float = 0.95
    corner_offset_y: float = 0.25  # of both corners, positive downwards
    skin_intensity: float = 0.6
    sclera_intensity: float = 0.72
    iris_intensity: float = 0.36
    pupil_intensity: float = 0.07
    skin_texture: float = 0.02
    iris_texture: float = 0.08
    limbus_softness: float = 0.12
    shading: float = 0.2
    lid_margin_opacity: float = 0.4
    lash_count: int = 60
    lash_length: float = 0.5
    lash_width: float = 0.016
    lash_lift: float = 0.8  # 1 points away from the eye, and -1 points across it
    lash_opacity: float = 0.7
    lash_band_opacity: float = 0.15  # for lashes too thin or too blurred to resolve
    mascara: float = 0.0
    brow_opacity: float = 0.4
    glint_count: int = 2
    glint_radius: float = 0.05
    has_glasses: bool = False
    reflection_count: int = 0
    glare_scale: float = 1.0  # a distant lamp's reflection is large relative to the eye
    blur_px: float = 0.8
    noise_sigma: float = 0.006  # of the sensor
    headset: Headset | None = None  # enables ray tracing, which overrides `iris_radius_px`

    @classmethod
    def sample_style(cls, rng: Generator) -> Self:
        """Samples an eye and a camera, ranging from a headset to a blurred crop of a face."""
        uniform = rng.uniform
        skin = uniform(0.35, 0.95) if rng.random() < 0.87 else uniform(0.95, 1.4)  # overexposed
        iris = min(skin, 0.85) * sample_log_uniform(rng, 0.18, 1.05)
        pupil = float(
            rng.choice(
                [iris * uniform(0.03, 0.5), iris * uniform(0.5, 0.85), iris * uniform(0.85, 0.98)],
                p=[0.58, 0.33, 0.09],
            )
        )
        if rng.random() < 0.07:
            pupil = iris + (1 - iris) * uniform(0.1, 0.85)  # bright pupil: on-axis illumination
        slant, azimuth_rad = uniform(0, 0.8) * (rng.random() < 0.6), uniform(0, math.tau)
        foreshortening = math.sqrt(1 - (slant * math.sin(azimuth_rad)) ** 2)
        has_glasses = rng.random() < 0.25
        iris_radius_px = sample_log_uniform(rng, 22, 85)
        return cls(
            iris_radius_px=iris_radius_px,
            roll_rad=rng.normal(0, 0.1),
            slant_x=slant * math.cos(azimuth_rad),
            slant_y=slant * math.sin(azimuth_rad),
            half_width=uniform(1.9, 3.0) * math.sqrt(1 - (slant * math.cos(azimuth_rad)) ** 2),
            upper_lid=uniform(0.3, 1.3) * foreshortening,
            lower_lid=uniform(0.35, 1.15) * foreshortening,
            corner_offset_y=uniform(-0.1, 0.9) * foreshortening,
            skin_intensity=skin,
            sclera_intensity=max(skin * uniform(0.55, 1.35), iris * uniform(1.02, 1.4)),
            iris_intensity=iris,
            pupil_intensity=pupil,
            skin_texture=sample_log_uniform(rng, 0.005, 0.09),
            iris_texture=sample_log_uniform(rng, 0.02, 0.2),
            limbus_softness=sample_log_uniform(rng, 0.04, 0.35),
            shading=uniform(0.03, 0.55),
            lid_margin_opacity=uniform(0.05, 0.8),
            lash_count=int(uniform(0, 130)),
            lash_length=uniform(0.25, 1.0),
            lash_width=sample_log_uniform(rng, 0.008, 0.04),
            lash_lift=uniform(0.2, 1) if rng.random() < 0.7 else uniform(-0.9, 0.2),
            lash_opacity=uniform(0.2, 0.95),
            lash_band_opacity=uniform(0, 0.85) * (rng.random() < 0.75),
            mascara=uniform(0.4, 1) * (rng.random() < 0.18),
            brow_opacity=uniform(0, 0.9),
            glint_count=int(rng.choice([0, 1, 1, 1, 2, 2, 4, 6, 8])),
            glint_radius=sample_log_uniform(rng, 0.025, 0.16),
            has_glasses=has_glasses,
            reflection_count=int(rng.integers(4)) * (has_glasses or rng.random() < 0.1),
            blur_px=sample_log_uniform(
                rng, 0.5, 1.3 if rng.random() < 0.6 else iris_radius_px / 10
            ),
            noise_sigma=sample_log_uniform(rng, 0.001, 0.012),
        )
