"""Maps exceptions to HTTP and gRPC status codes."""

import logging
from typing import NamedTuple

from grpc import StatusCode

from pupilserve import errors
from pupilserve.gateway.hosts import ForbiddenError
from pupilserve.gateway.metrics import Metrics

logger = logging.getLogger(__name__)

_CODES_BY_ERROR_TYPE = {
    errors.InvalidInputError: (400, StatusCode.INVALID_ARGUMENT),
    errors.UnauthenticatedError: (401, StatusCode.UNAUTHENTICATED),
    ForbiddenError: (403, StatusCode.PERMISSION_DENIED),
    errors.IdleError: (408, StatusCode.DEADLINE_EXCEEDED),
    errors.TooLargeError: (413, StatusCode.INVALID_ARGUMENT),
    errors.OverloadedError: (429, StatusCode.RESOURCE_EXHAUSTED),
    errors.UnavailableError: (503, StatusCode.UNAVAILABLE),
}


class ErrorStatus(NamedTuple):
    kind: str
    detail: str
    http_code: int
    grpc_code: StatusCode


_INTERNAL_ERROR = ErrorStatus(
    "internal", "internal error; see the gateway's log", 500, StatusCode.INTERNAL
)


def report_error(error: Exception, metrics: Metrics) -> ErrorStatus:
    """Counts `error`, and returns the client's status. Unexpected errors are only logged."""
    if isinstance(error, errors.PupilserveError) and type(error) in _CODES_BY_ERROR_TYPE:
        status = ErrorStatus(error.kind, str(error), *_CODES_BY_ERROR_TYPE[type(error)])
    else:
        logger.error("a call failed", exc_info=error)
        status = _INTERNAL_ERROR
    metrics.errors[status.kind].inc()
    return status
