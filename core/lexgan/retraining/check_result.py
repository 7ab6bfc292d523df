"""The result of one retraining check.

It has a module of its own so that reports can be read without SciPy or scikit-learn.
"""

from msgspec import Struct


class CheckResult(Struct, frozen=True):
    """An entry of a retraining report. The field names, and the values of `name`, are a stored format."""

    name: str
    passed: bool
    finding: str
