"""Inference with a trained model: scoring, explanations, verdicts and threshold calibration."""
