"""A trained model: its stored format, and the runtimes that execute its networks."""
