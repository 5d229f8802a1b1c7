"""Simulated eye and lid movements. Positions are offsets in any consistent unit."""

import math

import numpy as np
from numpy.random import Generator

from pupilserve.inference.metadata import Array
from pupilserve.synthetic.texture import sample_log_uniform


def interpolate_minimum_jerk(progress: Array) -> Array:
    """The minimum-jerk profile from 0 to 1, which approximates the motion of an eye or a lid."""
    t = progress.clip(0, 1)
    position: Array = t**3 * (10 - 15 * t + 6 * t**2)
    return position


def simulate_saccades(
    rng: Generator,
    times_s: Array,
    max_offset: tuple[float, float],
    amplitude_range: tuple[float, float],
) -> Array:
    """Alternating fixations and saccades, inside the ellipse with the semi-axes `max_offset`."""
    trajectory, position = np.zeros((len(times_s), 2)), np.zeros(2)
    start_s = rng.uniform(0.1, 0.3)
    while start_s < times_s[-1]:
        amplitude, angle_rad = rng.uniform(*amplitude_range), rng.uniform(0, math.tau)
        displacement = amplitude * np.array([math.cos(angle_rad), math.sin(angle_rad)])
        if np.hypot(*((position + displacement) / max_offset)) <= 1:
            duration_s = 0.025 + 0.05 * amplitude / amplitude_range[1]
            profile = interpolate_minimum_jerk((times_s - start_s) / duration_s)
            trajectory += profile[:, None] * displacement
            position += displacement
            start_s += duration_s + rng.uniform(0.15, 0.45)
    return trajectory


def simulate_pursuit(rng: Generator, times_s: Array, max_frequency_hz: float) -> Array:
    """A sum of sinusoids of about unit amplitude, in which higher frequencies are attenuated."""
    frequencies_hz = np.array(
        [sample_log_uniform(rng, max_frequency_hz / 12, max_frequency_hz) for _ in range(5)]
    )
    amplitudes = rng.normal(size=(5, 2)) / frequencies_hz[:, None] ** rng.uniform(0.5, 1.5)
    phases = math.tau * (times_s[:, None] * frequencies_hz + rng.random(5))
    trajectory: Array = np.sin(phases) @ (amplitudes / np.linalg.norm(amplitudes))
    return trajectory


def simulate_blinks(times_s: Array, closures_s: tuple[tuple[float, float], ...]) -> Array:
    """The lid's opening, from 1 (open) to 0 (closed). `closures_s` has (start, duration) pairs.

    The lid closes faster than it opens, and stays closed for the remainder of the duration.
    """
    lid_openings = np.ones_like(times_s)
    for start_s, duration_s in closures_s:
        closing_s, opening_s = min(0.3 * duration_s, 0.08), min(0.5 * duration_s, 0.16)
        reopening_start_s = start_s + duration_s - opening_s
        closing = interpolate_minimum_jerk((times_s - start_s) / closing_s)
        reopening = interpolate_minimum_jerk((times_s - reopening_start_s) / opening_s)
        lid_openings *= 1 - closing + reopening
    return lid_openings
