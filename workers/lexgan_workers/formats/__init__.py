"""The record formats of the feedback, actions and deleted topics."""
