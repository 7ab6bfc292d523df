"""The base class of lexgan's exceptions, and the exceptions that several packages raise."""


class LexganError(Exception):
    """An expected failure. Its message names the cause and is safe to show to the user."""


class ModelError(LexganError):
    """A model cannot be loaded, or is not of the required kind."""
