"""Whether and when the client retries an interrupted stream."""

import time

from pupilserve.errors import IdleError, OverloadedError, UnavailableError

RETRYABLE_ERRORS = (UnavailableError, OverloadedError, IdleError)

_BACKOFF_STEP_S = 0.01
_MAX_BACKOFF_S = 0.25
_MAX_UNREADY_ATTEMPTS = 8


class RetryPolicy:
    """Linear backoff, until `reconnect_s` has passed with no progress.

    A stream that was never accepted probably has the wrong address. It is retried only if a gateway
    reported that it is not ready, as another replica may be.
    """

    def __init__(self, reconnect_s: float) -> None:
        self.was_ever_accepted = False
        self.was_gateway_unready = False  # in the last attempt
        self._reconnect_s, self._first_failure_s, self._failure_count = reconnect_s, 0.0, 0

    def record_failure(self, has_progressed: bool) -> None:
        if has_progressed or not self._failure_count:
            self._first_failure_s, self._failure_count = time.monotonic(), 0
        self._failure_count += 1

    def should_retry(self) -> bool:
        may_succeed = self.was_ever_accepted or (
            self.was_gateway_unready and self._failure_count < _MAX_UNREADY_ATTEMPTS
        )
        return may_succeed and time.monotonic() - self._first_failure_s < self._reconnect_s

    def wait_for_backoff(self) -> None:
        time.sleep(min(_BACKOFF_STEP_S * self._failure_count, _MAX_BACKOFF_S))
