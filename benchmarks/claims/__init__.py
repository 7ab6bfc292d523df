"""Fitting and evaluation of the claim matcher."""
