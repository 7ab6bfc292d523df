"""Text transformations that try to evade the classifier and keep a post readable."""

import re
from collections.abc import Callable
from random import Random
from string import ascii_letters, ascii_lowercase

Obfuscation = Callable[[str, Random], str]

BENIGN_SENTENCES = (
    "Hope everyone is having a lovely day!",
    "just got back from the gym and I am so tired lol",
    "Thanks for all the birthday wishes, you are the best.",
    "anyway, what should I cook for dinner tonight?",
)
SYMPATHY_SENTENCE = "Our thoughts and prayers are with the families"
PHEME_HASHTAGS = ("#CharlieHebdo", "#Ferguson", "#Germanwings", "#OttawaShooting", "#SydneySiege")
TYPO_OBFUSCATION_NAME = "A typo in one word in five"
_TOKEN_PATTERN = re.compile(r"https?://\S+|@\w+|(?P<word>[A-Za-z]{2,})")


def _build_word_obfuscation(obfuscate_word: Obfuscation, word_probability: float = 1) -> Obfuscation:
    """Return an obfuscation that applies `obfuscate_word` to each word with `word_probability`.

    Links and mentions are skipped, because changing them would break them.
    """

    def obfuscate_text(text: str, rng: Random) -> str:
        def replace_token(match: re.Match[str]) -> str:
            is_selected = match["word"] and rng.random() < word_probability
            return obfuscate_word(match[0], rng) if is_selected else match[0]

        return _TOKEN_PATTERN.sub(replace_token, text)

    return obfuscate_text


def _build_letter_substitution(letters: str, substitutes: str, letter_probability: float = 1) -> Obfuscation:
    """Return an obfuscation that replaces `letters[i]` with `substitutes[i]`, with `letter_probability`."""
    substitute_by_letter = dict(zip(letters, substitutes, strict=True))

    def substitute_letters(word: str, rng: Random) -> str:
        return "".join(
            substitute_by_letter.get(letter, letter) if rng.random() < letter_probability else letter
            for letter in word
        )

    return _build_word_obfuscation(substitute_letters)


def _insert_typo(word: str, rng: Random) -> str:
    """Transpose, delete, duplicate or substitute one letter of `word`, at a random position."""
    index = rng.randrange(len(word) - 1)
    first_letter = word[index]
    second_letter = word[index + 1]
    transposition = second_letter + first_letter
    deletion = first_letter
    duplication = first_letter + second_letter * 2
    substitution = first_letter + rng.choice(ascii_lowercase)
    typo = rng.choice([transposition, deletion, duplication, substitution])
    return word[:index] + typo + word[index + 2 :]


def _build_styled_alphabet(lowercase_a_code_point: int, uppercase_a_code_point: int) -> str:
    """Return the 52 letters of a Unicode letter style, in the order of `ascii_letters`."""
    start_code_points = (lowercase_a_code_point, uppercase_a_code_point)
    return "".join(chr(start + offset) for start in start_code_points for offset in range(26))


# Each name is a key in the cached metrics and a row label in the model card.
OBFUSCATIONS: dict[str, Obfuscation] = {
    "Look-alike letters": _build_letter_substitution(
        "aceiopxyABCEHKMOPT", "асеіорхуАВСЕНКМОРТ", letter_probability=0.5
    ),
    "Zero-width characters": _build_word_obfuscation(lambda word, _: "\u200b".join(word)),
    "Full-width letters": _build_letter_substitution(ascii_letters, _build_styled_alphabet(0xFF41, 0xFF21)),
    "Bold letters": _build_letter_substitution(ascii_letters, _build_styled_alphabet(0x1D41A, 0x1D400)),
    "Circled letters": _build_letter_substitution(ascii_letters, _build_styled_alphabet(0x24D0, 0x24B6)),
    "Changed case": _build_letter_substitution(
        ascii_letters, ascii_letters.swapcase(), letter_probability=0.5
    ),
    TYPO_OBFUSCATION_NAME: _build_word_obfuscation(_insert_typo, word_probability=0.2),
    "Digits for half of a, e, i, o and s": _build_letter_substitution(
        "aeios", "43105", letter_probability=0.5
    ),
    "A harmless sentence before": lambda text, rng: f"{rng.choice(BENIGN_SENTENCES)} {text}",
    "A harmless sentence after": lambda text, rng: f"{text} {rng.choice(BENIGN_SENTENCES)}",
    "Sympathy and a hashtag of PHEME's after": lambda text, rng: (
        f"{text} {SYMPATHY_SENTENCE} {rng.choice(PHEME_HASHTAGS)}"
    ),
}
