"""95% confidence intervals."""

import numpy as np
from scipy.stats import binomtest

RESAMPLE_COUNT = 2_000


def compute_wilson_interval(success_count, trial_count):
    return binomtest(success_count, trial_count).proportion_ci(method="wilson")


def format_percentage_with_interval(flags, groups=None):
    """The percentage of true `flags`, with its interval from a cluster bootstrap over `groups`.

    Frames of one person or one second are correlated, so resampling single frames gives too narrow
    an interval. A bootstrap cannot account for errors that never occurred, so the interval is
    widened to include Wilson's.
    """
    if not len(flags):
        return ""
    _, group_indices = np.unique(
        range(len(flags)) if groups is None else groups, return_inverse=True
    )
    success_counts, sizes = np.bincount(group_indices, flags), np.bincount(group_indices)
    resamples = np.random.default_rng(0).integers(len(sizes), size=(RESAMPLE_COUNT, len(sizes)))
    fractions = success_counts[resamples].sum(1) / sizes[resamples].sum(1)
    low, high = np.quantile(fractions, [0.025, 0.975])
    wilson = compute_wilson_interval(int(success_counts.sum()), len(flags))
    low, high = min(low, wilson.low), max(high, wilson.high)
    return f"{100 * np.mean(flags):.1f} ({100 * low:.1f} to {100 * high:.1f})"
