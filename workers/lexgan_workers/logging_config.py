"""Logging configuration: structured events on standard error, without post text or secrets."""

import io
import json
import logging
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import structlog
from kafka.errors import KafkaError
from structlog.typing import EventDict

from lexgan.errors import LexganError
from lexgan_workers.settings import Settings, redact_secrets

# Loggers to which a library adds its own handlers. kafka-python's are configured in `kafka.workarounds`.
LIBRARY_LOGGER_NAMES = ("ray", "ray.serve", "uvicorn")
RAY_PREFIX_PATTERN = re.compile(r"^\(([^)]*)\) ")
ANSI_COLOR_PATTERN = re.compile(r"\x1b\[[\d;]*m")

log = structlog.get_logger()


def configure_logging(settings: Settings, level: int = logging.INFO) -> None:
    """Send all log events to standard error, as JSON lines or, on a terminal, as readable text.

    `level` applies to lexgan's events; libraries never log below WARNING. Call this function after
    importing Ray, which adds handlers.
    """
    library_level = max(level, logging.WARNING)
    logging.basicConfig(level=library_level, handlers=[_create_stderr_handler(settings)], force=True)
    logging.getLogger("lexgan").setLevel(level)
    for logger_name in LIBRARY_LOGGER_NAMES:
        library_logger = logging.getLogger(logger_name)
        library_logger.setLevel(library_level)
        library_logger.handlers.clear()
        library_logger.propagate = True
    structlog.configure(
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("lexgan"),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    threading.excepthook = lambda hook_arguments: log.error(
        "thread_failed", exc_info=hook_arguments.exc_value
    )


@contextmanager
def redirect_ray_output_to_log() -> Iterator[None]:
    """Convert the output of Ray's processes, which Ray prints with a prefix, back into log events."""
    with redirect_stdout(_RayOutputStream()), redirect_stderr(_RayOutputStream()):
        yield


def _create_stderr_handler(settings: Settings) -> logging.Handler:
    """Return a handler that renders events to the process's original standard error, without secrets."""
    secrets = settings.secrets

    def redact_event(_logger: object, _method_name: str, event: EventDict) -> EventDict:
        return {
            key: redact_secrets(value, secrets) if isinstance(value, str) else value
            for key, value in event.items()
        }

    stderr = sys.__stderr__
    is_terminal = stderr is not None and stderr.isatty()
    renderer = structlog.dev.ConsoleRenderer() if is_terminal else structlog.processors.JSONRenderer()
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[structlog.stdlib.add_logger_name],
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.add_log_level,
            structlog.processors.MaybeTimeStamper(fmt="iso"),
            _format_exception,
            redact_event,
            renderer,
        ],
    )
    handler = logging.StreamHandler(stderr)
    handler.setFormatter(formatter)
    return handler


def _format_exception(_logger: object, _method_name: str, event: EventDict) -> EventDict:
    """Replace `exc_info` in `event` with an `error` field.

    The message of an unexpected exception may quote a post, so only its type and stack frames are logged.
    """
    exc_info = event.pop("exc_info", None)
    error = exc_info[1] if isinstance(exc_info, tuple) else exc_info
    if isinstance(error, LexganError | KafkaError | OSError):
        event["error"] = str(error)
    elif isinstance(error, BaseException):
        frames = traceback.extract_tb(error.__traceback__)
        event["error"] = type(error).__name__
        event["frames"] = [f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames]
    return event


class _RayOutputStream(io.StringIO):
    """A text stream that logs every non-blank line written to it."""

    def write(self, text: str) -> int:
        for line in ANSI_COLOR_PATTERN.sub("", text).splitlines():
            if line.strip():
                _log_ray_output_line(line)
        return len(text)


def _log_ray_output_line(line: str) -> None:
    """Log the JSON event in `line` at its original level, or any other line as a `ray_output` warning."""
    try:
        fields = json.loads(RAY_PREFIX_PATTERN.sub("", line))
        level = logging.getLevelNamesMapping()[fields.pop("level").upper()]
        event_name = fields.pop("event")
    except ValueError, TypeError, KeyError, AttributeError:
        log.warning("ray_output", line=line)
    else:
        log.log(level, event_name, **fields)
