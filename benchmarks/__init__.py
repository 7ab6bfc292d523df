"""Reproducible benchmarks. Run each with `python -m` from the repository root."""

import lexgan  # noqa: F401  # Disables ONNX Runtime's telemetry before a baseline imports it.
