"""The exception hierarchy."""

from collections.abc import Iterable, Mapping
from typing import Any


class PupilserveError(Exception):
    """The base class. Its message is safe to show to a caller."""

    kind = "internal"


class InvalidInputError(PupilserveError, ValueError):
    """An image, file or argument is invalid."""

    kind = "invalid_input"


class TooLargeError(InvalidInputError):
    """An input exceeds a documented limit."""

    kind = "too_large"


class ModelError(PupilserveError):
    """A model is missing, damaged or of the wrong shape."""

    kind = "model"


class UnavailableError(PupilserveError):
    """The gateway or Triton cannot respond now. A retry may succeed."""

    kind = "unavailable"


class OverloadedError(PupilserveError):
    """The service is at capacity. A later retry may succeed."""

    kind = "overloaded"


class UnauthenticatedError(PupilserveError):
    """The API key is missing or invalid."""

    kind = "unauthenticated"


class IdleError(PupilserveError):
    """A client sent nothing within the idle timeout."""

    kind = "idle"


_ERROR_TYPES: list[type[PupilserveError]] = [PupilserveError, TooLargeError]
ERRORS_BY_KIND = {error.kind: error for error in _ERROR_TYPES + PupilserveError.__subclasses__()}


def format_validation_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's validation errors on one line, each with its field, constraint and value."""
    return "; ".join(
        f"{'.'.join(map(str, error['loc']))}: {error['msg']}, not {error['input']!r:.60}"
        for error in errors
    )


def format_error(error: Exception) -> str:
    """The message, with an `OSError` in the form `path: reason`."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
