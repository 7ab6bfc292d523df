import pytest

from lexgan.errors import LexganError
from lexgan.model.artifact import STARTER_DIRECTORY, Model
from lexgan.training.embeddings import load_word_vectors

HUB_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def test_vectors_load_from_a_model_directory():
    pieces, table, _ = load_word_vectors(str(STARTER_DIRECTORY))
    model = Model.load()
    expected_vector = model.networks.vectors.table[model.tokenizer.pieces.index("police")]
    assert table[pieces.index("police")].equal(expected_vector)


def test_header_line_of_a_vectors_file_is_skipped(tmp_path):
    path = tmp_path / "header.vec"
    path.write_text("2 3\r\nup 1 2 3\r\ndown 4 5 6\r\n")
    assert load_word_vectors(str(path)).pieces == ["up", "down"]


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        pytest.param("up 1 2 3\ndown 4 5\n", r"vectors\.txt", id="ragged rows"),
        pytest.param("up 1 2 3\ndown 4 nan 6\n", "'down' is too large or not a number", id="nan"),
    ],
)
def test_malformed_vectors_file_is_rejected(tmp_path, content, expected_error):
    path = tmp_path / "vectors.txt"
    path.write_text(content)
    with pytest.raises(LexganError, match=expected_error):
        load_word_vectors(str(path))


def test_hub_vectors_keep_related_words_similar(skip_unavailable):
    try:
        pieces, table, _ = load_word_vectors(HUB_MODEL)
    except LexganError as error:
        skip_unavailable(str(error))
    vectors = dict(zip(pieces, table, strict=True))
    assert vectors["police"].dot(vectors["officers"]) > vectors["police"].dot(vectors["banana"])
