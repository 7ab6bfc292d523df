"""The story key: a hash that is equal for a post and its reposts, and independent of the model."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
import regex

from lexgan.jit import jit_compile
from lexgan.text.normalization import UInt8Array, normalize_texts
from lexgan.text.normalization_rules import LINK_PLACEHOLDER, find_links

STORY_KEY_BYTES = 8
MAX_SHORT_POST_WORDS = 5  # In a post of at most this many words, links and emoji are part of the story.

_EMOJI_PATTERN = regex.compile(r"[\p{Extended_Pictographic}\p{Regional_Indicator}]")
_TRAILING_PUNCTUATION = ".,;:!?)]\"'”’"

_SPACE, _TAB, _NEWLINE = b" \t\n"
# A token's code is its last eight bytes, terminator included, as a big-endian integer.
_LINK_CODE = int.from_bytes(f"{LINK_PLACEHOLDER} ".encode())
_RETWEET_CODE = int.from_bytes(b"rt ")


def compute_story_key(text: str) -> str:
    return compute_story_keys([text], normalize_texts([text]))[0]


def compute_story_keys(texts: Sequence[str], normalized_batch: bytes) -> list[str]:
    """Return the hash of each text's story words and attachments, or of the raw text if it has neither.

    `normalized_batch` is the normalised form of `texts`.
    """
    return [
        blake2b(
            words + find_story_attachments(text, words) or text.encode(errors="replace"),
            digest_size=STORY_KEY_BYTES,
        ).hexdigest()
        for text, words in zip(texts, extract_story_words(normalized_batch), strict=True)
    ]


def find_story_attachments(text: str, story_words: bytes) -> bytes:
    """Return the distinct links and emoji of `text` if it is a short post, and otherwise nothing."""
    if story_words.count(b" ") > MAX_SHORT_POST_WORDS:
        return b""
    links = [link.rstrip(_TRAILING_PUNCTUATION) for link in find_links(text)] if "." in text else []
    emoji = [] if text.isascii() else _EMOJI_PATTERN.findall(text)
    return "\t".join(dict.fromkeys(links + emoji)).encode(errors="replace")


def extract_story_words(normalized_batch: bytes) -> list[bytes]:
    """Return each text of `normalized_batch` without its symbols, links, mentions and `rt` markers."""
    buffer = np.frombuffer(normalized_batch, np.uint8)
    filtered_batch = _remove_non_story_tokens(buffer, _LINK_CODE, _RETWEET_CODE).tobytes()
    return filtered_batch.split(b"\n")[:-1]


@jit_compile
def _remove_non_story_tokens(buffer: UInt8Array, link_code: int, retweet_code: int) -> UInt8Array:
    """Copy `buffer`, and rewind the output after each symbol, link placeholder or retweet marker."""
    output = np.empty(len(buffer), np.uint8)
    output_size = 0
    kept_size = 0
    token_code = 0
    for byte in buffer:
        output[output_size] = byte
        output_size += 1
        token_code = token_code << 8 | byte
        if byte in (_SPACE, _TAB, _NEWLINE):
            if byte != _TAB and token_code != link_code and token_code != retweet_code:
                kept_size = output_size
            output_size = kept_size
            token_code = 0
    return output[:output_size]
