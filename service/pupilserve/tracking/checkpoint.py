"""A track's complete state between frames, and its serialisation. It contains no pixels."""

from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Final, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from pupilserve.bounds import Position, Seconds
from pupilserve.errors import InvalidInputError
from pupilserve.events.eyelids import EyelidEventTracker
from pupilserve.gaze.tracker import GazeTracker

FORMAT: Final = 2
"""Field names are the JSON keys, so renaming one in any nested dataclass needs a new format."""
MAX_CHECKPOINT_BYTES = 256_000


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(slots=True)
class TrackState[ScheduleType]:
    format: Literal[2]
    schedule: ScheduleType
    next_frame: Annotated[int, Field(ge=0, lt=2**63)] = 0
    last_s: Seconds | None = None
    last_size: tuple[int, int] = (0, 0)
    last_centre: Position | None = None
    eyelids: EyelidEventTracker = field(default_factory=EyelidEventTracker)
    gaze: GazeTracker | None = None


@cache
def _get_adapter(schedule_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(TrackState[schedule_type])  # type: ignore[valid-type]


def write_checkpoint(state: TrackState[Any]) -> bytes:
    schedule_type: type = type(state.schedule)
    return _get_adapter(schedule_type).dump_json(state)


def read_checkpoint(checkpoint: bytes, schedule_type: type) -> TrackState[Any]:
    if len(checkpoint) > MAX_CHECKPOINT_BYTES:
        raise InvalidInputError(
            f"the checkpoint has {len(checkpoint):,} bytes; the limit is {MAX_CHECKPOINT_BYTES:,}"
        )
    try:
        state: TrackState[Any] = _get_adapter(schedule_type).validate_json(checkpoint)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "document"
        raise InvalidInputError(
            f"invalid checkpoint: {location:.80}: {first_error['msg']}"
            f" (expected format {FORMAT}, from a stream with the same options)"
        ) from error
    return state
