"""Enforcement: an event for each post of a confirmed story, and the webhook that delivers the events."""
