"""The HTTP API, the review queue and the review page."""
