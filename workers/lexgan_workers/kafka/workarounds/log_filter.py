"""A filter for kafka-python's log records, which are repetitive and can contain secrets."""

import logging
import time
from functools import cache

# Minimum interval between two log records from the same line of kafka-python.
LOG_THROTTLE_SECONDS = 30


@cache
def install_log_filter() -> None:
    """Route kafka-python's log records through `_FilteringLogHandler`. Calls after the first do nothing.

    Upstream fault: the selector warns whenever its thread is delayed by 0.1 seconds, which is normal while
    scoring holds the GIL.
    """
    logging.getLogger("kafka.net.selector").setLevel(logging.ERROR)
    kafka_logger = logging.getLogger("kafka")
    kafka_logger.addHandler(_FilteringLogHandler())
    kafka_logger.propagate = False


class _FilteringLogHandler(logging.Handler):
    """Forwards kafka-python's warnings and errors to the root logger, as throttled warnings.

    Upstream faults:
    - The DEBUG level logs every record and the client's password.
    - Every lost connection is logged as an error, and continuously while the broker is unreachable.
    - A request that is in flight when its client closes is logged as a "Cancelled" error.
    """

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._throttled_until: dict[tuple[str, int], float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        root_logger = logging.getLogger()
        # Without a handler on the root logger, `handle` would fall back to printing the record.
        is_enabled = root_logger.hasHandlers() and root_logger.isEnabledFor(logging.WARNING)
        if not is_enabled or "Cancelled" in record.getMessage():
            return
        call_site = (record.pathname, record.lineno)
        now = time.monotonic()
        if now < self._throttled_until.get(call_site, 0):
            return
        self._throttled_until[call_site] = now + LOG_THROTTLE_SECONDS
        record.levelno = logging.WARNING
        record.levelname = "WARNING"
        root_logger.handle(record)
