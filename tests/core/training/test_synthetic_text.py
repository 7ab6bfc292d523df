from string import ascii_lowercase

from lexgan.training.function_words import FUNCTION_WORDS
from lexgan.training.synthetic_text import TextSynthesizer

PIECES = ["[PAD]", "zebra", "##ing", *ascii_lowercase, *"абвгдежзиклмн"]
TOKENS = ["rt", "@", ":", "the", "police", "say", "that", "12", "people", "are", "missing", "http"]


def create_synthesizer(languages=("de",), seed=0):
    return TextSynthesizer(PIECES, languages, seed)


def test_seed_determines_the_output():
    first, second, other = (
        create_synthesizer(seed=seed).generate_foreign_texts([TOKENS] * 20) for seed in (0, 0, 1)
    )
    assert first == second != other


def test_foreign_texts_change_words_and_keep_symbols_numbers_and_links():
    texts = create_synthesizer().generate_foreign_texts([TOKENS] * 400)
    assert len(texts) > 350
    for text in texts:
        assert text.startswith("rt @ : ")
        assert " 12 " in text
        assert text.endswith(" http")
        assert "the police say that" not in text
    assert any(not text.isascii() for text in texts)


def test_foreign_texts_use_the_function_words_of_the_given_languages_only():
    words = set(" ".join(create_synthesizer(["de"]).generate_foreign_texts([TOKENS] * 400)).split())
    assert {"nicht", "und"} <= words
    assert words.isdisjoint(word for word in FUNCTION_WORDS["id"] if len(word) > 4)


def test_rows_that_a_cipher_barely_changes_are_not_foreign_texts():
    rows = [[], ["lol"], ["@", "12", "!", "http"], ["это", "не", "так", "уже"]]
    assert create_synthesizer().generate_foreign_texts(rows * 20) == []


def test_normal_variants_include_new_words_fragments_and_the_original():
    texts = create_synthesizer().generate_normal_variants([TOKENS] * 200)
    assert len(texts) == 200
    assert " ".join(TOKENS) in texts
    assert any("zebra" in text for text in texts)
    assert any(len(text.split()) < 3 for text in texts)


def test_anomaly_variants_are_mostly_the_anomaly():
    tokens = " ".join(create_synthesizer().generate_anomaly_variants([["spam"] * 20] * 50, ["ham"])).split()
    assert 0 < tokens.count("ham") < tokens.count("spam") / 5
