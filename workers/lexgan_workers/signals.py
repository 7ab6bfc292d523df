"""Signal handling for the graceful shutdown of long-running commands."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SHUTDOWN_GRACE_SECONDS = 30


@contextmanager
def run_until_interrupted() -> Iterator[None]:
    """Run the block until a stop signal arrives, then unwind it without raising an exception.

    Further signals are ignored for `SHUTDOWN_GRACE_SECONDS`, so that they cannot abort the cleanup.
    """
    ignore_signals_until = 0.0

    def handle_stop_signal(*_: object) -> None:
        nonlocal ignore_signals_until
        if time.monotonic() >= ignore_signals_until:
            ignore_signals_until = time.monotonic() + SHUTDOWN_GRACE_SECONDS
            raise KeyboardInterrupt

    for signal_number in STOP_SIGNALS:
        is_under_nohup = signal_number == signal.SIGHUP and signal.getsignal(signal_number) == signal.SIG_IGN
        if not is_under_nohup:
            signal.signal(signal_number, handle_stop_signal)
    with suppress(KeyboardInterrupt):
        yield


@contextmanager
def defer_stop_signals() -> Iterator[None]:
    """Defer stop signals until the block exits, then raise the first one that arrived."""
    pending_signals: list[int] = []

    def record_signal(signal_number: int, _frame: object) -> None:
        pending_signals.append(signal_number)

    previous_handlers = {
        signal_number: signal.signal(signal_number, record_signal) for signal_number in STOP_SIGNALS
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
        if pending_signals:
            signal.raise_signal(pending_signals[0])
