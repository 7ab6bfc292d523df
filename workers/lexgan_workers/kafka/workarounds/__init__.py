"""Workarounds for faults in kafka-python 3.0. Each docstring states the upstream fault.

This is the only package that depends on kafka-python's private attributes, internal modules, logger names
or message texts. Review it when the version bound on kafka-python changes.
"""
