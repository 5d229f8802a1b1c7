"""The interface of an online event detector."""

from typing import Protocol

from pupilserve.observation import Observation


class EventDetector[Event](Protocol):
    """Implement it as a dataclass with bounded fields, so that a checkpoint can store it."""

    def update(self, observation: Observation, at_s: float) -> Event | None:
        """Consumes the next frame, and returns the event that has just ended, if any."""

    def flush(self) -> Event | None:
        """Ends the event in progress at a discontinuity, returns it, and resets the detector."""
