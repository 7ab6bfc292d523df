"""Measures the statistics: interval coverage, detection of a spreading story, and cost to the stream."""
