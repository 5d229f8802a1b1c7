"""Graceful shutdown on SIGINT, SIGTERM and SIGHUP."""

import signal
import time

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
# Some launchers forward a signal that the process group has already received.
_DUPLICATE_WINDOW_S = 1


class StopSignal:
    """Installs handlers that record the first signal, so that every output can be closed.

    A second SIGINT raises `KeyboardInterrupt`. An ignored signal, as under `nohup`, stays ignored.
    """

    def __init__(self) -> None:
        self.number = 0
        """The signal that was received, or 0."""
        self._received_s = 0.0
        for number in STOP_SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._handle_signal)

    def get_reason(self) -> str | None:
        return f"stopped by {signal.Signals(self.number).name}" if self.number else None

    def _handle_signal(self, number: int, _: object) -> None:
        if not self.number:
            self.number, self._received_s = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._received_s > _DUPLICATE_WINDOW_S:
            raise KeyboardInterrupt
