"""Rumor detection with word-level explanations."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lexgan.datasets.claims import Claim
    from lexgan.inference.moderator import Moderator
    from lexgan.inference.overrides import Lesson

__all__ = ["Claim", "Lesson", "Moderator"]

# ONNX Runtime reads this variable on import. Without it, it writes a device id and sends usage to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Imported on first use: ONNX Runtime is slow to load, and reading feeds does not need it.
_MODULE_BY_EXPORT = {
    "Claim": "lexgan.datasets.claims",
    "Lesson": "lexgan.inference.overrides",
    "Moderator": "lexgan.inference.moderator",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_BY_EXPORT:
        return getattr(import_module(_MODULE_BY_EXPORT[name]), name)
    raise AttributeError(f"module 'lexgan' has no attribute {name!r}")
