import pytest

from lexgan.datasets import Example, rumor_labels
from lexgan.errors import LexganError


def create_examples(*labels):
    return [Example("a", label, str(index)) for index, label in enumerate(labels)]


@pytest.mark.parametrize(
    "labels",
    [
        ("rumour", "non-rumour"),
        ("Rumor", "Non_Rumor"),
        ("rumours", "nonrumours"),
        ("FAKE", "real"),
        ("1", "0.0"),
    ],
)
def test_conventional_labels_do_not_require_rumor_label(labels):
    assert rumor_labels(create_examples(*labels), None) == [True, False]


@pytest.mark.parametrize(
    "labels", [("true", "false"), ("rumor", "unverified"), ("0", "1", "2"), ("yes", "no"), ("rumor", None)]
)
def test_ambiguous_or_missing_labels_raise_error_naming_rumor_label(labels):
    with pytest.raises(LexganError, match="`rumor_label`"):
        rumor_labels(create_examples(*labels), None)


@pytest.mark.parametrize(
    ("labels", "rumor_label", "expected"),
    [
        (("True", "FALSE", "false"), "false", [False, True, True]),
        (("Rumours", "rumor", "non-rumor", "x"), "rumor", [True, True, False, False]),
        (("0", "1"), "0", [True, False]),
    ],
)
def test_rumor_label_matches_only_its_spelling_variants(labels, rumor_label, expected):
    assert rumor_labels(create_examples(*labels), rumor_label) == expected


def test_unknown_rumor_label_raises_error_listing_labels():
    with pytest.raises(LexganError, match="'false', 'true'"):
        rumor_labels(create_examples("true", "false"), "flase")


def test_each_of_several_rumor_labels_counts_and_must_exist():
    examples = create_examples("false", "true", "unverified")
    assert rumor_labels(examples, ["false", "unverified"]) == [True, False, True]
    with pytest.raises(LexganError, match="'flase' is none of the labels"):
        rumor_labels(examples, ["flase", "unverified"])
