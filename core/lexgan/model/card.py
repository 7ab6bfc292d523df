"""The layout of a model card."""

from collections.abc import Iterable


def format_model_card(version: str, paragraphs: Iterable[str]) -> str:
    """Return Markdown with a heading that names `version`, followed by the non-empty `paragraphs`."""
    return "\n\n".join([f"# lexgan model {version}", *filter(None, paragraphs)]) + "\n"
