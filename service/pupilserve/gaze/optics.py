"""The camera model, and unprojection of a pupil's ellipse through the cornea.

Lengths are millimetres in the camera's frame: x is to the right, y down and z away from the camera.
"""

import math
from dataclasses import dataclass

from pupilserve.calibration import FocalLength
from pupilserve.gaze.ellipse_vector import EllipseVector
from pupilserve.gaze.vectors import add_scaled, cross, dot, normalise_vector
from pupilserve.jit import jit_compile
from pupilserve.results import Vector

# An average adult's eye (Dierkes, Kassner and Bulling 2018). Offsets are along the optical axis,
# from the eye's centre of rotation.
PUPIL_OFFSET_MM = 10.4
CORNEA_RADIUS_MM = 7.8
IRIS_RADIUS_MM = 6.0
REFRACTIVE_INDEX = 1.3375
CORNEA_CENTRE_OFFSET_MM = PUPIL_OFFSET_MM - math.sqrt(CORNEA_RADIUS_MM**2 - IRIS_RADIUS_MM**2)
APPARENT_PUPIL_OFFSET_MM = 10.9  # the pupil's virtual image, formed by the cornea

_EDGE_POINT_COUNT = 8
_COS_45 = math.sqrt(0.5)
_COSINES = (1.0, _COS_45, 0.0, -_COS_45, -1.0, -_COS_45, 0.0, _COS_45)
_SINES = (0.0, _COS_45, 1.0, _COS_45, 0.0, -_COS_45, -1.0, -_COS_45)
_MAX_ITERATIONS = 40
_CONVERGENCE_TOLERANCE_MM = 1e-4  # 0.0005 degrees of rotation

Unprojection = tuple[Vector, float, float, float]
"""The optical axis, the pupil's diameter in mm, and its ellipticity (cos, sin) in its own plane."""


@dataclass(frozen=True, slots=True)
class CameraModel:
    """A pinhole camera with no distortion, whose principal point is the centre of the frame."""

    focal_px: FocalLength

    def unproject_ellipse(self, ellipse: EllipseVector, eye_centre: Vector) -> Unprojection:
        return unproject_ellipse(ellipse, self.focal_px, eye_centre)


@jit_compile
def unproject_ellipse(ellipse: EllipseVector, focal_px: float, eye_centre: Vector) -> Unprojection:
    """Finds the pupil that an eye centred at `eye_centre` must have to project to `ellipse`.

    A fixed-point iteration rotates the eye until the ellipse, ray-traced through the cornea to the
    pupil's plane, is centred on the optical axis. The remaining ellipticity is zero for a circular
    pupil and the correct `eye_centre`. The diameter is zero if no rotation explains the ellipse.
    """
    x, y, radius, ellipticity_cos, ellipticity_sin = ellipse
    centre_ray = normalise_vector((x, y, focal_px))
    axis = normalise_vector(_intersect_sphere(centre_ray, eye_centre, APPARENT_PUPIL_OFFSET_MM))
    count = _EDGE_POINT_COUNT
    for _ in range(_MAX_ITERATIONS):
        cornea_centre = add_scaled(eye_centre, CORNEA_CENTRE_OFFSET_MM, axis)
        u_basis = normalise_vector((-axis[2], 0.0, axis[0]))
        v_basis = cross(u_basis, axis)
        # Moments of the points (u, v) in the pupil's plane, where r2 = u * u + v * v.
        sum_u = sum_v = sum_uu = sum_uv = sum_vv = 0.0
        sum_r2_u = sum_r2_v = sum_r2_cos = sum_r2_sin = 0.0
        for index in range(count):
            cos, sin = _COSINES[index], _SINES[index]
            edge_x = x + radius * (cos + ellipticity_cos * cos + ellipticity_sin * sin)
            edge_y = y + radius * (sin - ellipticity_cos * sin + ellipticity_sin * cos)
            ray = normalise_vector((edge_x, edge_y, focal_px))
            point = _trace_to_pupil_plane(ray, cornea_centre, axis)
            u, v = dot(point, u_basis), dot(point, v_basis)
            r2 = u * u + v * v
            sum_u, sum_v = sum_u + u, sum_v + v
            sum_uu, sum_uv, sum_vv = sum_uu + u * u, sum_uv + u * v, sum_vv + v * v
            sum_r2_u, sum_r2_v = sum_r2_u + r2 * u, sum_r2_v + r2 * v
            sum_r2_cos += r2 * (cos * cos - sin * sin)
            sum_r2_sin += r2 * 2 * cos * sin

        # The centre of the algebraic least-squares circle (Kasa's fit), from central moments.
        sum_r2 = sum_uu + sum_vv
        sum_uu -= sum_u * sum_u / count
        sum_uv -= sum_u * sum_v / count
        sum_vv -= sum_v * sum_v / count
        sum_r2_u -= sum_r2 * sum_u / count
        sum_r2_v -= sum_r2 * sum_v / count
        scale = 0.5 / (sum_uu * sum_vv - sum_uv * sum_uv)
        du = (sum_r2_u * sum_vv - sum_r2_v * sum_uv) * scale
        dv = (sum_r2_v * sum_uu - sum_r2_u * sum_uv) * scale
        axis = add_scaled(axis, du / APPARENT_PUPIL_OFFSET_MM, u_basis)
        axis = normalise_vector(add_scaled(axis, dv / APPARENT_PUPIL_OFFSET_MM, v_basis))
        if du * du + dv * dv < _CONVERGENCE_TOLERANCE_MM**2:
            radius_mm = math.sqrt(sum_r2 / count)
            if 0 < radius_mm < 2 * IRIS_RADIUS_MM and dot(axis, eye_centre) < 0:
                return axis, 2 * radius_mm, sum_r2_cos / sum_r2, sum_r2_sin / sum_r2
            break
    return (0.0, 0.0, -1.0), 0.0, 1.0, 1.0


@jit_compile
def _intersect_sphere(ray: Vector, centre: Vector, radius_mm: float) -> Vector:
    """The unit ray's first intersection, or else its closest approach, relative to `centre`."""
    projection = dot(ray, centre)
    discriminant = projection * projection - dot(centre, centre) + radius_mm**2
    length = projection - math.sqrt(max(discriminant, 0.0))
    return length * ray[0] - centre[0], length * ray[1] - centre[1], length * ray[2] - centre[2]


@jit_compile
def _trace_to_pupil_plane(ray: Vector, cornea_centre: Vector, axis: Vector) -> Vector:
    """Refracts the unit ray by Snell's law. The result is relative to `cornea_centre`."""
    surface_point = _intersect_sphere(ray, cornea_centre, CORNEA_RADIUS_MM)
    cos_incident = -dot(ray, surface_point) / CORNEA_RADIUS_MM
    # `cos_refracted` and `refracted` are both scaled by the refractive index.
    cos_refracted = math.sqrt(REFRACTIVE_INDEX**2 - 1 + cos_incident * cos_incident)
    refracted = add_scaled(ray, (cos_incident - cos_refracted) / CORNEA_RADIUS_MM, surface_point)
    plane_distance = PUPIL_OFFSET_MM - CORNEA_CENTRE_OFFSET_MM - dot(surface_point, axis)
    return add_scaled(surface_point, plane_distance / dot(refracted, axis), refracted)
