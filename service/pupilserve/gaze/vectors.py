"""Arithmetic on 3-tuples, which compiled code keeps in registers instead of allocating arrays."""

import math

from pupilserve.jit import jit_compile
from pupilserve.results import Vector

ZERO_VECTOR = (0.0, 0.0, 0.0)


@jit_compile
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jit_compile
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jit_compile
def add_scaled(a: Vector, scale: float, b: Vector) -> Vector:
    """Returns `a + scale * b`."""
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@jit_compile
def normalise_vector(a: Vector) -> Vector:
    scale = 1 / math.sqrt(dot(a, a))
    return a[0] * scale, a[1] * scale, a[2] * scale
