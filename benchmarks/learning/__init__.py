"""Benchmarks of the accuracy gain and the runtime cost of reviews and retraining."""
