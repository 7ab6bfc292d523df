import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexgan import Moderator
from lexgan.feeds.files import FileReader
from lexgan.feeds.input_stream import UnreadableFileError
from lexgan.feeds.messages import Decoder

SAMPLE_DIRECTORY = Path(__file__).with_name("samples")
EXPECTATIONS = json.loads((SAMPLE_DIRECTORY / "expected.json").read_text())


def read_texts(directory, file_name, content):
    path = directory / file_name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [post.text for post in FileReader().posts(path)]


@pytest.mark.parametrize("file_name", EXPECTATIONS)
def test_a_platform_file_gives_its_posts_with_or_without_its_suffix(file_name, tmp_path):
    expected = EXPECTATIONS[file_name]
    environment = expected.get("env", {})
    reader = FileReader(Decoder(environment.get("LEXGAN_ID_PATH"), environment.get("LEXGAN_TEXT_PATH")))
    (tmp_path / "copy").write_bytes((SAMPLE_DIRECTORY / file_name).read_bytes())

    posts = list(reader.posts(SAMPLE_DIRECTORY / file_name))

    assert list(reader.posts(tmp_path / "copy")) == posts
    assert len(posts) == expected.get("count", len(expected["posts"]))
    texts_by_id = {post.id: post.text for post in posts}
    for expected_post in expected["posts"]:
        assert expected_post["contains"] in texts_by_id[expected_post["id"]]
    if expected.get("same_story"):
        assert len({verdict.story for verdict in Moderator.load().moderate(posts)}) == 1


def test_a_zipped_x_archive_gives_its_posts(tmp_path):
    with zipfile.ZipFile(tmp_path / "archive.zip", "w") as archive:
        archive.write(SAMPLE_DIRECTORY / "x-archive-tweets.js", "data/tweets.js")
        archive.writestr("data/like.js", "window.YTD.like.part0 = []")

    assert len(list(FileReader().posts(tmp_path / "archive.zip"))) == 2


def test_twarc_rows_have_their_poll_options_and_alt_text(tmp_path):
    header = "id,text,author.username,attachments.media,attachments.poll.options"
    row = r'1,Look\nhere &amp; vote,ann,"[{""alt_text"": ""A burst dam""}]","[{""label"": ""Yes""}]"'

    [text] = read_texts(tmp_path, "a.csv", f"{header}\n{row}\n")

    assert text.split() == ["Look", "here", "&", "vote", "A", "burst", "dam", "Yes"]
    assert text.startswith("Look\nhere")


@pytest.mark.parametrize(
    ("content", "expected_cause"),
    [
        ('<?xml version="1.0"?>\n<posts>\n<post>Dam bursts</post>\n</posts>', "XML or HTML"),
        ("<posts>\n  <post>Dam bursts</post>\n</posts>", "XML or HTML"),
        ('var posts = [\n  {"text": "Dam bursts"}\n];', "JavaScript"),
        ("- id: 1\n  text: Dam bursts\n", "YAML"),
        ("-- dump\nINSERT INTO posts VALUES (1, 'Dam bursts');", "SQL"),
        ("{'id': 1, 'text': 'Dam bursts'}\n", "Python literals"),
        ('[\n  [1, "Dam bursts"]\n]', "not objects"),
        ('HTTP/1.1 200 OK\n\n{\n  "id": 1,\n  "text": "Dam bursts"\n}', "indented JSON"),
        ("author,body\nann,Dam bursts\nbo,Bridge closed\n", "names a text column"),
        (b"Obj\x01\x04\x16avro.schema\x00\x01\x00\x02", "Avro container"),
        (b"\0\0\0\0\x07\x0471\x14Dam bursts\n", "Avro or Protobuf"),
    ],
)
def test_a_structured_file_is_refused_and_never_read_as_lines(tmp_path, content, expected_cause):
    with pytest.raises(UnreadableFileError, match=expected_cause):
        read_texts(tmp_path, "posts.txt", content)


@pytest.mark.parametrize(
    "content",
    [
        ":)\n",
        ":)\nLovely day\n",
        "<3 you all\n",
        "data: 40 dead\nevent: cancelled\n",
        "wow,nice\nLovely day\n",
        "dam,flood\nWow, that is bad\nYes, really\n",
        "Join us\nevent: party\ndata: tomorrow\nSee you\n",
        'Look at this log\ndata: {"a": 1}\nSo odd\n',
        "Hello\n:thump\nBye\n",
        "<b><i>BREAKING</i></b> Dam bursts\n",
        '<p><a href="x">Dam bursts</a></p>\n',
        "[[BREAKING]] Dam bursts\n",
        'mood = ["tired"]\n',
        "INSERT INTO the slot your coin\n",
        "BEGIN TRANSMISSION: Dam bursts\n",
        "%PDF-files are bad\n",
        "window.YTD.tweets = what is this\n",
        '"Fake news": mayor\n"We are safe": police\n"It is over": army\n',
    ],
)
def test_plain_lines_that_resemble_a_format_are_posts(tmp_path, content):
    assert read_texts(tmp_path, "posts.txt", content) == content.splitlines()


def test_a_table_with_event_fields_in_a_cell_is_a_table(tmp_path):
    content = 'id,text\n1,"See\nevent: fair\ndata: {""a"": 1}"\n2,Dam bursts\n'

    assert read_texts(tmp_path, "posts", content) == ['See\nevent: fair\ndata: {"a": 1}', "Dam bursts"]


def test_a_truncated_delete_event_is_rejected_and_deletes_nothing(tmp_path):
    path = tmp_path / "stream"
    path.write_text("event: delete\ndata: 1001\n\nevent: delete\ndata: 10")
    rejections = []

    messages = list(FileReader(reject=rejections.append).read_messages(path))

    assert [message.post_id for message in messages] == ["1001"]
    assert [rejection.line for rejection in rejections] == [5]


def test_objects_concatenated_on_one_line_are_separate_records(tmp_path):
    assert read_texts(tmp_path, "pages.json", '{"text": "a}{"}{"text": "b"}\n') == ["a}{", "b"]


def test_concatenated_parts_of_an_x_archive_are_read(tmp_path):
    part = (SAMPLE_DIRECTORY / "x-archive-tweets.js").read_text()

    assert len(read_texts(tmp_path, "tweets.js", part + part.replace("part0", "part1"))) == 4


@given(st.lists(st.integers(1, 2**16 - 1) | st.sampled_from([10, 13, 123, 0x0A0A]), min_size=1, max_size=4))
def test_any_schema_id_is_removed_from_a_topic_dump(tmp_path_factory, schema_ids):
    content = b"".join(b'\0%s{"text": "a"}\n' % schema_id.to_bytes(4) for schema_id in schema_ids)

    assert read_texts(tmp_path_factory.getbasetemp(), "dump", content) == ["a"] * len(schema_ids)
