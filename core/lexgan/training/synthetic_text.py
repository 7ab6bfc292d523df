"""Synthetic text for the gate: pseudo-languages and random strings, and normal text with new words."""

from collections.abc import Sequence
from itertools import accumulate, batched
from random import Random
from string import ascii_lowercase, digits, punctuation

from lexgan.text.normalization_rules import LINK_PLACEHOLDER
from lexgan.training.function_words import FUNCTION_WORDS

Tokens = list[str]  # the normalised tokens of one text
Cipher = dict[int, str]  # a letter substitution, as a table for `str.translate`

VOWELS = "aeiou"
CONSONANTS = "bcdfghjklmnpqrstvwxyz"
# The approximate frequency of each of `CONSONANTS` across languages that use the Latin script, in percent.
CONSONANT_WEIGHTS = (2, 3, 5, 1, 3, 3, 1.5, 4, 5, 4, 9, 2.5, 0.3, 7, 7, 7, 2, 1, 0.3, 1, 1.5)
FIRST_NON_LATIN_LETTER = "\N{GREEK CAPITAL LETTER HETA}"
RANDOM_STRING_ALPHABETS = (
    ascii_lowercase,
    ascii_lowercase + digits,
    digits + "abcdef",
    ascii_lowercase + digits + punctuation,
)
LANGUAGE_NEUTRAL_TOKENS = frozenset({LINK_PLACEHOLDER, "rt"})
TEXTS_PER_CIPHER = 8
# Length stands in for word class. A word of four letters may be of either class.
MAX_FUNCTION_WORD_LENGTH = 4
MIN_CONTENT_WORD_LENGTH = 4
ZIPF_RANK_OFFSET = 8  # flattens the distribution of the most frequent function words

# Foreign texts
NON_LATIN_SCRIPT_RATE = 0.1
FUNCTION_WORD_LANGUAGE_RATE = 0.6
FUNCTION_WORD_RATE = 0.8
MAX_COGNATE_RATE = 0.8
MIN_FOREIGN_WORD_COUNT = 3

# Normal variants
HEADLINE_RATE = 0.3
HEADLINE_SHORT_TOKEN_RATE = 0.15
FRAGMENT_RATE = 0.3
MAX_FRAGMENT_LENGTH = 8  # in tokens
MAX_NEW_WORD_RATE = 0.5
FIGURE_LIST_RATE = 0.03
FIGURE_LIST_FORMATS = (
    "{word} {number}",
    "{word}: {number},",
    "{word}-{number}",
    "{word} ({number}%)",
    "{number} {word};",
)

# Anomaly variants
MIN_ANOMALY_SPAN_LENGTH = 8  # in tokens
MAX_NORMAL_TOKEN_RATE = 0.15


class TextSynthesizer:
    """Generates texts from tokenised ones. The arguments determine the output.

    Args:
        pieces: The model's vocabulary, which supplies rare words and the letters of other scripts.
        foreign_languages: The keys of `FUNCTION_WORDS` that pseudo-languages take their short words from.
        seed: The seed of the random generator.
    """

    def __init__(self, pieces: Sequence[str], foreign_languages: Sequence[str], seed: int) -> None:
        self._rng = Random(seed)
        self._words = [piece for piece in pieces if piece.isalnum() and piece.isascii()] or list(pieces)
        self._non_latin_letters = sorted(
            piece
            for piece in pieces
            if len(piece) == 1 and piece.isalpha() and piece >= FIRST_NON_LATIN_LETTER
        )
        self._function_word_lists = [FUNCTION_WORDS[language] for language in foreign_languages]

    def generate_normal_variants(self, token_rows: Sequence[Tokens]) -> list[str]:
        """Return one text per row that resembles the same language on another subject.

        Some of its longer words are new or misspelled. It may be cut to a headline or a fragment, or end in
        a list of numbers.
        """
        texts = []
        for group in batched(token_rows, TEXTS_PER_CIPHER, strict=False):
            cipher = self._create_latin_cipher()
            for tokens in group:
                variant = self._insert_new_words(self._shorten_text(tokens), cipher)
                if self._rng.random() < FIGURE_LIST_RATE:
                    variant += self._generate_figure_list(cipher)
                texts.append(" ".join(variant))
        return texts

    def generate_anomaly_variants(self, anomaly_rows: Sequence[Tokens], normal_tokens: Tokens) -> list[str]:
        """Return a span of each of `anomaly_rows`, with some tokens replaced by random `normal_tokens`.

        Without this, the gate would memorise a kind that has few examples.
        """
        rng = self._rng
        texts = []
        for tokens in anomaly_rows:
            span = self._sample_span(
                tokens, rng.randint(MIN_ANOMALY_SPAN_LENGTH, MIN_ANOMALY_SPAN_LENGTH + 2 * len(tokens))
            )
            rate = rng.uniform(0, MAX_NORMAL_TOKEN_RATE)
            texts.append(
                " ".join(rng.choice(normal_tokens) if rng.random() < rate else token for token in span)
            )
        return texts

    def generate_foreign_texts(self, token_rows: Sequence[Tokens]) -> list[str]:
        """Rewrite `token_rows` in random pseudo-languages, keeping their symbols, numbers and links.

        A row is omitted if fewer than `MIN_FOREIGN_WORD_COUNT` of its words would change.
        """
        rng = self._rng
        texts = []
        for group in batched(token_rows, TEXTS_PER_CIPHER, strict=False):
            is_latin = not self._non_latin_letters or rng.random() > NON_LATIN_SCRIPT_RATE
            cipher = self._create_latin_cipher() if is_latin else self._create_non_latin_cipher()
            has_function_words = is_latin and rng.random() < FUNCTION_WORD_LANGUAGE_RATE
            function_words = rng.choice(self._function_word_lists) if has_function_words else ()
            max_cognate_rate = MAX_COGNATE_RATE if is_latin else 0
            for tokens in group:
                foreign_tokens = self._translate_tokens(
                    tokens, cipher, function_words, rng.uniform(0, max_cognate_rate)
                )
                changed_count = sum(old != new for old, new in zip(tokens, foreign_tokens, strict=True))
                if changed_count >= MIN_FOREIGN_WORD_COUNT:
                    texts.append(" ".join(foreign_tokens))
        return texts

    def generate_random_strings(self, string_count: int) -> list[str]:
        """Return gibberish: random characters from a random subset of an alphabet, with or without spaces."""
        rng = self._rng
        texts = []
        for _ in range(string_count):
            characters = rng.choices(rng.choice(RANDOM_STRING_ALPHABETS), k=rng.randint(6, 40))
            spaces = " " * rng.randint(0, len(characters) // 4)
            texts.append("".join(rng.choices([*characters, *spaces], k=rng.randint(15, 90))))
        return texts

    def _shorten_text(self, tokens: Tokens) -> Tokens:
        rng = self._rng
        if rng.random() < HEADLINE_RATE:
            tokens = [
                token
                for token in tokens
                if _is_content_word(token) or rng.random() < HEADLINE_SHORT_TOKEN_RATE
            ]
        if rng.random() < FRAGMENT_RATE:
            tokens = self._sample_span(tokens, rng.randint(0, MAX_FRAGMENT_LENGTH))
        return tokens

    def _sample_span(self, tokens: Tokens, max_length: int) -> Tokens:
        start = self._rng.randint(0, max(len(tokens) - max_length, 0))
        return tokens[start : start + max_length]

    def _insert_new_words(self, tokens: Tokens, cipher: Cipher) -> Tokens:
        rate = self._rng.uniform(0, MAX_NEW_WORD_RATE)
        return [
            self._create_new_word(token, cipher)
            if _is_content_word(token) and self._rng.random() < rate
            else token
            for token in tokens
        ]

    def _create_new_word(self, word: str, cipher: Cipher) -> str:
        """Return a rare word, an invented name, a compound such as a hashtag, or a misspelling of `word`."""
        rng = self._rng
        match rng.choice(("rare", "rare", "rare", "name", "name", "compound", "misspelling")):
            case "rare":
                return rng.choice(self._words)
            case "name":
                return word.translate(cipher)
            case "compound":
                return word + rng.choice(self._words)
            case _:
                return word.replace(rng.choice(word), rng.choice(ascii_lowercase + digits), 1)

    def _generate_figure_list(self, cipher: Cipher) -> list[str]:
        """Return the entries of a list of names with numbers, as in election results or case counts."""
        rng = self._rng
        entry_format = rng.choice(FIGURE_LIST_FORMATS)
        return [
            entry_format.format(
                word=self._create_new_word(rng.choice(self._words), cipher),
                number=int(10 ** rng.uniform(0, 4)),
            )
            for _ in range(rng.randint(2, 12))
        ]

    def _translate_tokens(
        self, tokens: Tokens, cipher: Cipher, function_words: Sequence[str], cognate_rate: float
    ) -> Tokens:
        """Encipher each word, or replace it by one of `function_words` if short, or a cognate if long."""
        rng = self._rng
        cumulative_weights = list(
            accumulate(1 / (rank + ZIPF_RANK_OFFSET) for rank in range(len(function_words)))
        )
        foreign_tokens = []
        for token in tokens:
            foreign_token = token if token in LANGUAGE_NEUTRAL_TOKENS else token.translate(cipher)
            if len(token) > MAX_FUNCTION_WORD_LENGTH:
                if rng.random() < cognate_rate:
                    stem_length = len(token) - rng.randint(0, 3)
                    foreign_token = token[:stem_length] + foreign_token[stem_length:]
            elif function_words and foreign_token != token and rng.random() < FUNCTION_WORD_RATE:
                (foreign_token,) = rng.choices(function_words, cum_weights=cumulative_weights)
            foreign_tokens.append(foreign_token)
        return foreign_tokens

    def _create_latin_cipher(self) -> Cipher:
        """Map vowels to vowels and consonants to consonants, so that words stay pronounceable."""
        vowels = self._rng.sample(VOWELS, len(VOWELS))
        consonants = self._rng.choices(CONSONANTS, CONSONANT_WEIGHTS, k=len(CONSONANTS))
        return dict(zip(map(ord, VOWELS + CONSONANTS), vowels + consonants, strict=True))

    def _create_non_latin_cipher(self) -> Cipher:
        """Map the Latin letters to adjacent letters in code point order, which are mostly of one script."""
        start = self._rng.randrange(len(self._non_latin_letters))
        letters = self._non_latin_letters[start : start + len(ascii_lowercase)]
        return {ord(letter): self._rng.choice(letters) for letter in ascii_lowercase}


def _is_content_word(token: str) -> bool:
    """Return whether `token` is probably a word that varies with the subject, judging by its length."""
    return len(token) >= MIN_CONTENT_WORD_LENGTH and token not in LANGUAGE_NEUTRAL_TOKENS
