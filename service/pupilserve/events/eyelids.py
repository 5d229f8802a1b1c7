"""One person's closures and PERCLOS, across gaps in time and changes of person."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from pupilserve.events.closures import ClosureDetector
from pupilserve.events.perclos import Perclos
from pupilserve.observation import MAX_INTERVAL_S, Observation
from pupilserve.results import Closure


class EyelidEvents(NamedTuple):
    """The fields of the same names in `Result`."""

    closure: Closure | None
    closed_for_s: float | None
    perclos: float | None


@dataclass(slots=True)
class EyelidEventTracker:
    closures: ClosureDetector = field(default_factory=ClosureDetector)
    perclos: Perclos = field(default_factory=Perclos)

    def add_observation(
        self, observation: Observation, at_s: float, interval_s: float, window_s: float
    ) -> EyelidEvents:
        """`interval_s` is the time since the previous frame, and NaN for the first."""
        flushed, state = None, observation.state
        if observation.new_person:
            self.perclos, interval_s = Perclos(), math.nan
        if not 0 <= interval_s <= MAX_INTERVAL_S:
            flushed = self.closures.flush()
            if interval_s > 0:  # a gap counts as lost time, which advances the window
                self.perclos.add_interval("lost", min(interval_s, 2 * window_s), window_s)
            interval_s = 0
        return EyelidEvents(
            self.closures.update(observation, at_s) or flushed,
            self.closures.get_closed_duration_s(state),
            self.perclos.add_interval(state, interval_s, window_s),
        )
