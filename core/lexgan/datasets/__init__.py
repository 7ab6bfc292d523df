"""Labelled examples for training and evaluation, and the interpretation of their labels."""

from lexgan.datasets.examples import Example, read_examples
from lexgan.datasets.labels import rumor_labels

__all__ = ["Example", "read_examples", "rumor_labels"]
