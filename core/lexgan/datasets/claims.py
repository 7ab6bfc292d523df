"""The `Claim` type, and the interpretation of fact-checkers' ratings."""

import re

from msgspec import Struct

# Ratings that confirm a claim, in the languages that most ClaimReview publishers use.
_TRUE_RATINGS = frozenset(
    [
        *("true", "correct", "accurate", "legit", "verified", "confirmed", "authentic", "real", "fact"),
        *("correct attribution", "geppetto checkmark", "checks out", "verdadero", "cierto", "verdadeiro"),
        *("verdade", "vrai", "vero", "wahr", "richtig", "stimmt", "waar", "klopt", "prawda", "doğru"),
        *("benar", "правда", "صحيح", "सच", "सही"),
    ]
)
# Words that may precede a true rating without changing its meaning.
_RATING_PREFIX_PATTERN = re.compile(r"^(?:(?:this is|that's|that’s|it's|it’s|mostly|largely|rating) )+")
# A rating's first sentence. A comma or a question mark doesn't end it: "True, but misleading" is not true.
_FIRST_SENTENCE_PATTERN = re.compile(r"[^.!]*")
_CONTRAST_PATTERN = re.compile(r"\b(?:but|however|although)\b")


class Claim(Struct, frozen=True, gc=False):
    """A fact-checked claim. A post that repeats it is flagged, unless `rating` says that it is true.

    Attributes:
        text: The claim as its author stated it.
        title: The fact-check's headline.
        url: The fact-check's web page.
        rating: The fact-checker's conclusion, in their words.
    """

    id: str
    text: str
    title: str | None = None
    url: str | None = None
    rating: str | None = None


def is_true_rating(rating: str | None) -> bool:
    """Return whether `rating` confirms a claim. A missing, mixed or unknown rating does not."""
    if not rating:
        return False
    normalized_rating = " ".join(re.sub(r"[_:-]", " ", rating.casefold()).split())
    first_sentence = _FIRST_SENTENCE_PATTERN.findall(normalized_rating)[0].strip()
    is_confirmed = _RATING_PREFIX_PATTERN.sub("", first_sentence) in _TRUE_RATINGS
    return is_confirmed and not _CONTRAST_PATTERN.search(normalized_rating)
