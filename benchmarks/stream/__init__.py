"""Benchmarks of the stream under load and under injected faults."""
