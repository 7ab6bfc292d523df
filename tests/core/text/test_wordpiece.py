from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers.models import WordPiece

from lexgan.text.normalization import serialize_token_rows
from lexgan.text.special_pieces import BLANK_ID, SPECIAL_PIECES, UNKNOWN_ID
from lexgan.text.wordpiece import MAX_WORD_LENGTH, WordPieceEncoder


def encode_word(pieces, word, correct_typos=False):
    encoder = WordPieceEncoder([*SPECIAL_PIECES, *pieces], correct_typos)
    return encoder.encode(serialize_token_rows([[word]])).values.tolist()


@settings(max_examples=300)
@given(
    st.lists(st.from_regex("(##)?[abж]{1,3}", fullmatch=True), min_size=4, max_size=30, unique=True),
    st.text("abж", min_size=1, max_size=7),
)
def test_encoding_matches_reference_wordpiece(pieces, word):
    reference = WordPiece({piece: piece_id for piece_id, piece in enumerate([*SPECIAL_PIECES, *pieces])})
    expected_ids = [token.id for token in reference.tokenize(word)]
    if expected_ids == [UNKNOWN_ID] and not word.isascii():
        expected_ids = [BLANK_ID] * len(word)
    assert encode_word(pieces, word) == expected_ids


def test_max_word_length_counts_characters_not_bytes():
    assert len(set(encode_word(["ж", "##ж"], "ж" * MAX_WORD_LENGTH))) == 2
    assert set(encode_word(["ж", "##ж"], "ж" * (MAX_WORD_LENGTH + 1))) == {BLANK_ID}


@settings(max_examples=500)
@given(st.text("abB", min_size=3, max_size=5), st.text("abc", min_size=3, max_size=6))
def test_word_is_corrected_if_and_only_if_within_one_edit(piece, word):
    splits = [(piece[:index], piece[index:]) for index in range(len(piece) + 1)]
    single_edits = {
        prefix + inserted_letter + suffix[deleted_count:]
        for prefix, suffix in splits
        for inserted_letter in ("", *"abc")
        for deleted_count in (0, 1)
    }
    transpositions = {prefix + suffix[1::-1] + suffix[2:] for prefix, suffix in splits}
    expected_id = len(SPECIAL_PIECES) if word in single_edits | transpositions else UNKNOWN_ID
    assert encode_word([piece], word, correct_typos=True) == [expected_id]
