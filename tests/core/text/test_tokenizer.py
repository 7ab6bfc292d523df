import sys
from itertools import chain

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lexgan.text.normalization_rules import WORD_PATTERN
from lexgan.text.special_pieces import SPECIAL_PIECES
from lexgan.text.story_key import compute_story_key
from lexgan.text.tokenizer import Tokenizer, split_text

PIECES = [
    *SPECIAL_PIECES,
    "police",
    "host",
    "##age",
    "##s",
    "#",
    "@",
    "http",
    "&",
    "'",
    "t",
    "don",
    "a",
    "##a",
]
TOKENIZER = Tokenizer(PIECES, "word")
FRAGMENTS = [
    "police",
    "hostages",
    "http://",
    "www.",
    "a.com/",
    ".social",
    "u/",
    "@",
    "#",
    "&amp;",
    " ",
    "'",
    "1",
    ",",
    "\u200d",
    "\u0301",
    "\x1c",
]
TEXT_STRATEGY = st.lists(st.sampled_from(FRAGMENTS) | st.text(st.characters(), max_size=4)).map("".join)


def encode_to_pieces(text):
    return [PIECES[piece_id] for piece_id in TOKENIZER.encode([text]).values]


def test_word_is_split_into_longest_pieces_or_encoded_as_unknown():
    assert encode_to_pieces("Police hostages hostile") == ["police", "host", "##age", "##s", "[UNK]"]


@pytest.mark.parametrize(
    "variant",
    ["POLICE", "ｐｏｌｉｃｅ", "𝐩𝐨𝐥𝐢𝐜𝐞", "pol\u200bice", "pólice", "роlісе", "РΟLΙСЕ", "ᴘᴏʟɪᴄᴇ", "Ⓟⓞⓛⓘⓒⓔ"],
)
def test_case_styling_accents_homoglyphs_and_invisible_characters_are_normalized(variant):
    assert encode_to_pieces(variant) == ["police"]


def test_leetspeak_is_decoded_only_if_it_gives_fewer_pieces():
    vocabulary = [*SPECIAL_PIECES, "kill", "is", "io", "k", "1", "10", "##1", "##5", "##l", "##am"]
    piece_ids = Tokenizer(vocabulary, "word").encode(["k1ll 15 10am"]).values
    assert [vocabulary[piece_id] for piece_id in piece_ids] == ["kill", "1", "##5", "10", "##am"]


@pytest.mark.parametrize("typo", ["polcie", "polce", "pollice", "polize", "olice", "polices"])
def test_typo_within_one_edit_is_corrected_only_if_enabled(typo):
    assert Tokenizer(PIECES, "word", correct_typos=True).encode([typo]).values.tolist() == [
        PIECES.index("police")
    ]
    assert encode_to_pieces(typo) != ["police"]


def test_typo_correction_keeps_known_words_and_prefers_the_more_frequent_piece():
    vocabulary = [*SPECIAL_PIECES, "shot", "shop", "100", "bride"]
    piece_ids = Tokenizer(vocabulary, "word", correct_typos=True).encode(["shop shoz 101 biden"]).values
    assert [vocabulary[piece_id] for piece_id in piece_ids] == ["shop", "shot", "[UNK]", "[UNK]"]


@given(st.lists(TEXT_STRATEGY, max_size=4))
def test_word_hash_is_independent_of_context(texts):
    def hash_texts(batch):
        word_hashes = TOKENIZER.hash_words(TOKENIZER.encode(batch))
        padded_rows = word_hashes.to_padded()
        return [row[:length].tolist() for row, length in zip(padded_rows, word_hashes.lengths, strict=True)]

    assert hash_texts(texts) == [[*chain(*hash_texts(split_text(text, "word")))] for text in texts]
    assert [len(row) for row in hash_texts(["hostages", "#police"])] == [1, 2]


def test_content_word_mask_excludes_symbols_links_retweet_markers_and_unknown_words():
    tokenizer = Tokenizer([*SPECIAL_PIECES, "\n", "dam", "!", "burst", "http", "rt"], "word")
    hashes = tokenizer.hash_words(tokenizer.encode(["RT dam! burst http://x unknown"])).values
    assert tokenizer.content_word_mask[hashes].tolist() == [False, True, False, True, False, False]


def test_non_latin_word_is_not_transliterated():
    assert split_text("Привет κόσμε", "word") == ["привет", "κοσμε"]


def test_links_mentions_entities_and_curly_quotes_have_one_normal_form():
    assert encode_to_pieces("HTTPS://x.example/a?b (@some_one &amp; don’t") == encode_to_pieces(
        "http://y (@b & don't"
    )


def test_word_spans_keep_hashtags_contractions_and_numbers_whole():
    text = "👩‍👩‍👧 #police don't: 1,000 hostages"
    words = {word.rstrip() for word in TOKENIZER.find_word_spans([text]).spaced_words}
    assert {"#police", "don't", "1,000", "hostages"} <= words


@given(st.lists(TEXT_STRATEGY, max_size=4))
@example(["", " \x1ca\u3000b ", "\n"])
def test_word_spans_are_the_matches_of_the_word_pattern(texts):
    word_spans = TOKENIZER.find_word_spans(texts)
    words = word_spans.get_words(np.arange(len(word_spans.text_indices)))
    assert list(zip(word_spans.text_indices, *words, strict=True)) == [
        (text_index, match[0], *match.span())
        for text_index, text in enumerate(texts)
        for match in WORD_PATTERN.finditer(text)
    ]


@given(TEXT_STRATEGY)
@example("see (https://) a(HTTP://")
def test_concatenated_word_span_ids_equal_the_encoding_of_the_text(text):
    assert [
        PIECES[piece_id] for piece_id in TOKENIZER.find_word_spans([text]).piece_ids.values
    ] == encode_to_pieces(text)


def test_every_whitespace_character_separates_words():
    spaces = [chr(code) for code in range(sys.maxunicode) if chr(code).isspace()]
    for space in spaces:
        matches = WORD_PATTERN.finditer(f"a{space}http://b{space}c")
        assert [match[0] for match in matches] == ["a", "http://b", "c"]


def test_gene_sequence_is_split_into_upper_case_letters():
    assert split_text("ac GT\n", "letter") == list("ACGT")


def get_story_key(text):
    _, story_keys = TOKENIZER.encode_with_story_keys([text])
    return story_keys[0]


@given(TEXT_STRATEGY)
def test_story_key_is_equal_with_and_without_a_tokenizer(text):
    assert get_story_key(text) == compute_story_key(text)


def test_only_reposts_have_the_same_story_key():
    assert get_story_key("RT @news: The dam near Tolvik has BURST! https://t.example/1") == get_story_key(
        "the dam near tolvik has burst"
    )
    assert get_story_key("the dam has not burst") != get_story_key("the dam has burst")
    assert get_story_key("🙂") != get_story_key("https://t.example/1")
