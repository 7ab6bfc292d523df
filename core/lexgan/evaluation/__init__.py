"""Evaluation of a model on labelled data: splits, predictions, metrics and plots."""
