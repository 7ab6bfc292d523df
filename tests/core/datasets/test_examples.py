import json

import pytest

from lexgan.datasets import Example, read_examples
from lexgan.errors import LexganError
from lexgan.feeds.messages import Decoder


def test_columns_match_case_insensitively_and_may_be_empty(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("ID;Sequence;Label;Event;Split\n1;ACGT; EI ;e;test\n2;TTGA;;;\n")
    assert read_examples(path) == [Example("ACGT", "EI", "1", "e", "test"), Example("TTGA", None, "2")]


def test_non_string_labels_keep_their_json_representation(tmp_path):
    path = tmp_path / "a.json"
    path.write_text(json.dumps([{"body": "a", "label": label} for label in (0, 1.0, False)]))
    examples = read_examples(path, decoder=Decoder(text_path="body"))
    assert [example.label for example in examples] == ["0", "1.0", "false"]


def test_invalid_row_raises_error_unless_reject_callback_is_passed(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text('{"id": 1, "text": "a"}\n{"id": 2}\n')
    with pytest.raises(LexganError, match=r"a\.jsonl, line 2"):
        read_examples(path)
    rejections = []
    assert read_examples(path, rejections.append) == [Example("a", id="1")]
    assert [rejection.line for rejection in rejections] == [2]


@pytest.mark.parametrize(
    ("file_name", "expected_count"),
    [
        ("pheme.jsonl", 6425),
        ("anomalies.jsonl.gz", 12_846),
        ("nn269_donor.csv", 6246),
        ("splice_junction.csv", 3190),
    ],
)
def test_public_dataset_yields_every_row(find_dataset, file_name, expected_count):
    assert len(read_examples(find_dataset(file_name))) == expected_count
