"""Assembly of the text that a reader sees from a post's parts."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import Any

from lexgan.feeds.metadata import is_web_url

# Searching the text for every part would take quadratic time. Later parts are only compared for equality.
_MAX_SEARCHED_PARTS = 32
# Stricter than html.unescape, which would also decode the "&copy" in a URL's query string.
_HTML_ENTITY_PATTERN = re.compile(r"&(?:amp|lt|gt|quot|apos|nbsp|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});")
_URL_PREFIX_PATTERN = re.compile(r"\A(?:https?://)?(?:www\.)?")


def append_parts(text: str, parts: Sequence[Any]) -> str:
    """Return `text` and then each of `parts` as a paragraph, except repeated, blank and non-string parts."""
    if not any(parts):
        return text
    distinct_parts = dict.fromkeys([part.strip() for part in parts if part and isinstance(part, str)])
    new_parts = [
        part
        for index, part in enumerate(distinct_parts)
        if part and (index >= _MAX_SEARCHED_PARTS or part not in text)
    ]
    if not new_parts:
        return text
    return "\n\n".join([text, *new_parts] if text.strip() else new_parts)


def join_poll_options(options: Iterable[Any]) -> str:
    """Return the strings among `options` as one part, with an option on each line."""
    return "\n".join([option for option in options if isinstance(option, str)]).strip()


def decode_html_entities(text: str) -> str:
    return _HTML_ENTITY_PATTERN.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


def is_shortened_url(label: str, url: Any) -> bool:
    """Return whether a link's `label` is the start of its `url`, and not words that a reader would read."""
    if not is_web_url(url):
        return False
    address = _URL_PREFIX_PATTERN.sub("", url.lower())
    shown_address = _URL_PREFIX_PATTERN.sub("", label.lower()).rstrip(".…/")
    return "." in shown_address and address.startswith(shown_address)
