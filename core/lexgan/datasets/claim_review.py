"""Extraction of claims from schema.org ClaimReview markup and Google Fact Check API responses."""

import html
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from lexgan.datasets.claims import Claim
from lexgan.feeds.json_parsing import JsonObject, RejectedError, get_nested_value

# The keys under which a JSON-LD graph, a DataFeed or an API response nests its fact-checks.
_CONTAINER_KEYS = ("@graph", "dataFeedElement", "itemListElement", "item", "mainEntity", "claims")


def extract_claims(document: Any) -> Iterator[Claim | RejectedError]:
    """Yield a claim for each fact-check in the JSON value `document`, or an error if it states no claim."""
    if isinstance(document, list):
        for element in document:
            yield from extract_claims(element)
    elif not isinstance(document, dict):
        return
    elif "claimReviewed" in document or "ClaimReview" in str(document.get("@type")):
        title = document.get("name") or document.get("headline")
        rating = _format_review_rating(document.get("reviewRating"))
        text = document.get("claimReviewed") or _get_reviewed_claim_text(document.get("itemReviewed"))
        yield _create_claim(text, title, document.get("url"), rating)
    elif isinstance(reviews := document.get("claimReview"), list):
        for review in reviews or [{}]:
            title, url, rating = (get_nested_value(review, key) for key in ("title", "url", "textualRating"))
            yield _create_claim(document.get("text"), title, url, rating)
    else:
        for key in _CONTAINER_KEYS:
            yield from extract_claims(document.get(key))


def generate_claim_id(text: str, url: str | None) -> str:
    """Return an id that is the same in every import. One article can check several claims."""
    return blake2b(f"{url or ''} {text}".encode(), digest_size=8).hexdigest()


def _get_reviewed_claim_text(item: Any) -> Any:
    """Return the text of a nested schema.org Claim. Any other item's text is the article that was checked."""
    return item.get("text") if get_nested_value(item, "@type") == "Claim" else None


def _create_claim(raw_text: Any, title: Any, raw_url: Any, rating: Any) -> Claim | RejectedError:
    url = raw_url.strip() if isinstance(raw_url, str) else None
    if not (text := _read_text(raw_text)):
        return RejectedError(f"the fact-check at {url or 'no URL'} has no claim text")
    return Claim(generate_claim_id(text, url), text, _read_text(title), url or None, _read_text(rating))


def _read_text(value: Any) -> str | None:
    """Return a JSON-LD text value, which may be wrapped in a list or a value object, or HTML-escaped."""
    if isinstance(value, list):
        return next(filter(None, map(_read_text, value)), None)
    if isinstance(value, dict):
        return _read_text(value.get("@value"))
    return html.unescape(value).strip() or None if isinstance(value, str) else None


def _format_review_rating(rating: JsonObject | Any) -> str | None:
    """Return a schema.org Rating's name. Without one, its best value is "True" and its worst is "False"."""
    if isinstance(rating, list):
        return next(filter(None, map(_format_review_rating, rating)), None)
    if not isinstance(rating, dict):
        return _read_text(rating)
    if name := _read_text(rating.get("alternateName") or rating.get("name")):
        return name
    if (value := rating.get("ratingValue")) is None:
        return None
    # schema.org's default scale is 1 to 5. Some publishers set all three numbers to -1 for "not rated".
    best_value = _format_number(rating.get("bestRating", 5))
    worst_value = _format_number(rating.get("worstRating", 1))
    names_by_value = {best_value: "True", worst_value: "False"} if best_value != worst_value else {}
    return names_by_value.get(_format_number(value), f"{value} of {best_value}")


def _format_number(value: Any) -> str:
    """Return the same string for 5, 5.0, "5" and "5.0"."""
    return str(value).removesuffix(".0")
