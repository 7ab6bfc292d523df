import json
import shutil

import pytest

from lexgan.datasets import Example, read_examples
from lexgan.errors import LexganError

EXPECTED_EXAMPLES = [
    Example("Tea & toast", "non-rumours", "9", "ferguson"),
    Example("Tea & toast", "rumours", "10", "ferguson"),
    Example("Tea & toast", "rumours", "3", "sydney-siege"),
]


@pytest.fixture
def pheme_directory(tmp_path):
    """Return a directory in PHEME's layout, with a reaction and macOS metadata files to be ignored."""
    root_directory = tmp_path / "pheme"
    for relative_path in (
        "sydney-siege/rumours/3/source-tweet",
        "ferguson-all-rnr-threads/rumours/10/source-tweets",
        "ferguson-all-rnr-threads/rumours/10/reactions",
        "ferguson-all-rnr-threads/non-rumours/9/source-tweets",
    ):
        directory = root_directory / relative_path
        directory.mkdir(parents=True)
        tweet_id = directory.parent.name
        tweet = {"id_str": tweet_id, "text": "Tea &amp; toast"}
        (directory / f"{tweet_id}.json").write_text(json.dumps(tweet))
        for metadata_file_name in (f"._{tweet_id}.json", ".DS_Store"):
            (directory / metadata_file_name).write_bytes(b"\0\5\x16\7")
    return root_directory


def test_directory_yields_source_tweets_sorted_by_event_and_id(pheme_directory):
    assert read_examples(pheme_directory) == EXPECTED_EXAMPLES
    assert read_examples(pheme_directory / "sydney-siege") == EXPECTED_EXAMPLES[2:]


@pytest.mark.parametrize("archive_format", ["tar", "gztar", "bztar", "zip"])
def test_archive_yields_same_examples_regardless_of_suffix(pheme_directory, tmp_path, archive_format):
    archive_path = shutil.make_archive(tmp_path / "a", archive_format, pheme_directory)
    renamed_path = shutil.move(archive_path, tmp_path / "pheme.tar.bz2")
    assert read_examples(renamed_path) == EXPECTED_EXAMPLES


def test_malformed_tweet_is_rejected_and_reading_continues(pheme_directory):
    (pheme_directory / "sydney-siege/rumours/3/source-tweet/3.json").write_text("{")
    rejections = []
    assert read_examples(pheme_directory, rejections.append) == EXPECTED_EXAMPLES[:2]
    assert [rejection.file.rpartition("/")[2] for rejection in rejections] == ["3.json"]


def test_directory_without_pheme_layout_raises_error(tmp_path):
    with pytest.raises(LexganError, match="is a directory"):
        read_examples(tmp_path)
