"""Projections between the iris plane and the image: orthographic, or ray-traced with refraction."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from pupilserve.synthetic.style import Headset, Pose, Style
from pupilserve.vision.images import Image

EYEBALL_RADIUS_IRIS_RADII = 2.1
IRIS_RADIUS_MM = 5.9
_MAX_ROTATION_SINE = 0.94
_UNIT_CIRCLE = np.exp(1j * np.linspace(0, math.tau, 24, endpoint=False))
_FINITE_DIFFERENCE_STEP_PX = 0.01


class PupilEllipse(NamedTuple):
    x: float
    y: float
    semi_major: float
    axis_ratio: float  # minor over major
    angle_rad: float  # of the major axis


class OrthographicProjection:
    """A distant camera, in whose image the iris is only translated and foreshortened."""

    def __init__(self, style: Style, pose: Pose) -> None:
        self.eye_centre_px = ((style.width_px - 1) / 2, (style.height_px - 1) / 2)
        self.iris_radius_px = style.iris_radius_px
        sine_x = style.slant_x + pose.gaze_x / EYEBALL_RADIUS_IRIS_RADII
        sine_y = style.slant_y + pose.gaze_y / EYEBALL_RADIUS_IRIS_RADII
        self.outline = PupilEllipse(
            x=self.eye_centre_px[0] + pose.gaze_x * style.iris_radius_px,
            y=self.eye_centre_px[1] + pose.gaze_y * style.iris_radius_px,
            semi_major=pose.pupil_radius * style.iris_radius_px,
            axis_ratio=math.sqrt(1 - min(math.hypot(sine_x, sine_y), _MAX_ROTATION_SINE) ** 2),
            angle_rad=math.atan2(sine_y, sine_x) + math.pi / 2,
        )

    def unproject_pixels(self, columns: Image, rows: Image) -> tuple[Image, Image]:
        """Iris-plane coordinates along the pupil's major and minor axes, in iris radii."""
        x, y, _, axis_ratio, angle_rad = self.outline
        cos, sin = (
            math.cos(angle_rad) / self.iris_radius_px,
            math.sin(angle_rad) / self.iris_radius_px,
        )
        dx, dy = columns - x, rows - y
        return dx * cos + dy * sin, (dy * cos - dx * sin) / axis_ratio


@dataclass
class RayTracedProjection:
    """A pinhole camera aimed at the pupil's rest position. The cornea refracts each ray.

    The eye's frame has its origin at the corneal apex, and z pointing into the eye. `centre_mm`
    (the centre of rotation) and `optical_axis` are in the camera's frame.
    """

    style: Style
    headset: Headset
    pose: Pose

    def __post_init__(self) -> None:
        style, headset, pose = self.style, self.headset, self.pose
        self._principal_point = complex(style.width_px - 1, style.height_px - 1) / 2
        head = _compute_rotation(style.slant_x, style.slant_y)
        gaze = _compute_rotation(
            pose.gaze_x / EYEBALL_RADIUS_IRIS_RADII, pose.gaze_y / EYEBALL_RADIUS_IRIS_RADII
        )
        kappa = _compute_rotation(*(math.sin(math.radians(angle)) for angle in headset.kappa_deg))
        self._eye_to_camera = head @ gaze @ kappa
        rest_mm = np.array([pose.slip_x_mm, pose.slip_y_mm, headset.distance_mm + pose.slip_z_mm])
        pupil_to_centre_mm = headset.rotation_centre_depth_mm - headset.pupil_depth_mm
        self.centre_mm = rest_mm + head[:, 2] * pupil_to_centre_mm
        self.centre_mm += head[:, 1] * gaze[1, 2] * headset.vertical_pivot_offset_mm
        self.optical_axis = -self._eye_to_camera[:, 2]
        apex_mm = self.centre_mm + headset.rotation_centre_depth_mm * self.optical_axis
        self._ray_origin_mm = (-apex_mm @ self._eye_to_camera).tolist()
        rest_px = self._project_point(rest_mm)
        self.eye_centre_px = (rest_px.real, rest_px.imag)
        self.iris_radius_px = float(headset.focal_px * IRIS_RADIUS_MM / rest_mm[2])
        self.outline = self._project_pupil(apex_mm - headset.pupil_depth_mm * self.optical_axis)

    def unproject_pixels(self, columns: Image, rows: Image) -> tuple[Image, Image]:
        """Iris-plane coordinates along the pupil's major and minor axes, in iris radii."""
        x, y = self._trace_rays(columns, rows)
        cos, sin = math.cos(self.outline.angle_rad), math.sin(self.outline.angle_rad)
        return x * cos + y * sin, y * cos - x * sin

    def _project_point(self, point_mm: Image) -> complex:
        """The pinhole projection with no refraction, as x + iy."""
        offset_px = complex(*point_mm[:2]) * self.headset.focal_px / float(point_mm[2])
        return self._principal_point + offset_px

    def _project_pupil(self, pupil_centre_mm: Image) -> PupilEllipse:
        """Solves for the pixels on the pupil's edge by Newton's method, and fits an ellipse."""
        step_px, edge_points = _FINITE_DIFFERENCE_STEP_PX, _UNIT_CIRCLE * self.pose.pupil_radius
        pixels = self._project_point(pupil_centre_mm) + edge_points * self.iris_radius_px / 2
        for _ in range(5):
            samples = pixels + np.array([[0], [step_px], [step_px * 1j]])
            x, y = self._trace_rays(samples.real, samples.imag)
            current, *perturbed = x + 1j * y
            jacobian_x, jacobian_y = (np.array(perturbed) - current) / step_px
            # Cramer's rule, with (a.conj() * b).imag as the 2D cross product of a and b.
            residual = (edge_points - current).conj()
            determinant = (jacobian_x.conj() * jacobian_y).imag
            numerator = (residual * jacobian_y).imag - 1j * (residual * jacobian_x).imag
            pixels += numerator / determinant
        points = np.column_stack([pixels.real, pixels.imag]).astype("f")
        (centre_x, centre_y), (minor, major), minor_angle_deg = cv2.fitEllipse(points)
        angle_rad = math.radians(minor_angle_deg + 90)
        return PupilEllipse(centre_x, centre_y, major / 2, minor / major, angle_rad)

    def _trace_rays(self, columns: Image, rows: Image) -> tuple[Image, Image]:
        """Where each pixel's ray intersects the iris plane, in iris radii from the pupil centre."""
        headset, (x, y, z) = self.headset, self._ray_origin_mm
        ray_x = (columns - self._principal_point.real) / headset.focal_px
        ray_y = (rows - self._principal_point.imag) / headset.focal_px
        ray_norm = np.sqrt(ray_x * ray_x + ray_y * ray_y + 1)
        dx, dy, dz = (
            (a * ray_x + b * ray_y + c) / ray_norm for a, b, c in self._eye_to_camera.T.tolist()
        )

        # Intersect with the cornea, the conicoid x^2 + y^2 + (1 + Q) z^2 = 2 R z.
        radius, shape_factor = headset.cornea_radius_mm, 1 + headset.asphericity
        a = 1 + headset.asphericity * dz * dz
        b = x * dx + y * dy + (shape_factor * z - radius) * dz
        c = x * x + y * y + (shape_factor * z - 2 * radius) * z
        discriminant = b * b - a * c
        distance = (-b - np.sqrt(np.maximum(discriminant, 0))) / a
        hit_x, hit_y, hit_z = x + distance * dx, y + distance * dy, z + distance * dz

        # Refract by Snell's law. The surface normal is (hit_x, hit_y, normal_z) / normal_norm.
        normal_z = shape_factor * hit_z - radius
        normal_norm = np.sqrt(hit_x * hit_x + hit_y * hit_y + normal_z * normal_z)
        cos = -(dx * hit_x + dy * hit_y + dz * normal_z) / normal_norm
        eta = 1 / headset.refractive_index
        deflection = (eta * cos - np.sqrt(1 - eta * eta * (1 - cos * cos))) / normal_norm
        # Rays that miss the cornea hit the sclera, and are not refracted.
        deflection *= (discriminant > 0) & (hit_z < headset.pupil_depth_mm)
        dx = eta * dx + deflection * hit_x
        dy = eta * dy + deflection * hit_y
        dz = eta * dz + deflection * normal_z

        iris_distance = (headset.pupil_depth_mm - hit_z) / np.maximum(dz, 1e-3)
        offset_x, offset_y = headset.pupil_offset_mm
        iris_x = hit_x + iris_distance * dx - offset_x
        iris_y = hit_y + iris_distance * dy - offset_y
        if any(headset.pupil_ellipticity):
            ellipticity_cos, ellipticity_sin = headset.pupil_ellipticity
            iris_x, iris_y = (
                (1 - ellipticity_cos) * iris_x - ellipticity_sin * iris_y,
                (1 + ellipticity_cos) * iris_y - ellipticity_sin * iris_x,
            )
        return iris_x / IRIS_RADIUS_MM, iris_y / IRIS_RADIUS_MM


Projection = OrthographicProjection | RayTracedProjection


def create_projection(style: Style, pose: Pose) -> Projection:
    if style.headset:
        return RayTracedProjection(style, style.headset, pose)
    return OrthographicProjection(style, pose)


def _compute_rotation(sine_x: float, sine_y: float) -> Image:
    """The minimal rotation from -z to the direction with these sines, as in Listing's law."""
    sine = math.hypot(sine_x, sine_y)
    scale = math.asin(min(sine, _MAX_ROTATION_SINE)) / sine if sine else 0
    return cv2.Rodrigues(np.array([sine_y * scale, -sine_x * scale, 0.0]))[0]
