import bz2
import csv
import gzip
import io
import json
import lzma
import os
import tracemalloc
import zipfile
from compression import zstd
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from lexgan.errors import LexganError
from lexgan.feeds.files import FileReader
from lexgan.feeds.json_parsing import MAX_MESSAGE_BYTES
from lexgan.feeds.messages import Decoder
from lexgan.feeds.post import Post, Source

POSTS = [Post("1234567890123456789", 'Café; "shut", they\tsay'), Post("007", "two\nlines {[\\")]
ROWS = [{"id": post.id, "text": post.text} for post in POSTS]
JSON_A = '{"text": "a"}'
JSON_B = '{"text": "b"}'
OVERSIZED_TEXT = "x" * 3 * MAX_MESSAGE_BYTES
SYNTAX_CHARACTERS = st.sampled_from('",;\t\n\\[]{}: ')
TEXT_CHARACTERS = st.characters(codec="utf-8", exclude_characters="\r") | SYNTAX_CHARACTERS


def format_csv(rows, delimiter=","):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, lineterminator="\n")
    writer.writerows([rows[0].keys(), *(row.values() for row in rows)])
    return buffer.getvalue()


def encode_parquet(rows):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


def compress_zip(content, member_names=("posts",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member_name in (*member_names, "__MACOSX/._posts"):
            archive.writestr(member_name, content)
    return buffer.getvalue()


ENCODER_BY_FORMAT = {
    "jsonl": lambda rows: "".join(json.dumps(row) + "\n" for row in rows).encode(),
    "json": lambda rows: json.dumps(rows).encode(),
    "indented.json": lambda rows: json.dumps(rows, indent=2).encode(),
    "objects.json": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows).encode(),
    "csv": lambda rows: format_csv(rows).encode(),
    "tsv": lambda rows: format_csv(rows, "\t").encode(),
    "parquet": encode_parquet,
}
COMPRESSOR_BY_SUFFIX = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": zstd.compress,
    ".zip": compress_zip,
}


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    """Return a function that writes text or bytes to a temporary file and returns its path."""
    directory = tmp_path_factory.mktemp("files")

    def write_file(file_name, content):
        path = directory / file_name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


def read_file(path, **decoder_options):
    """Return the posts in `path`, and the rejection reasons by line number."""
    rejections = []
    posts = list(FileReader(Decoder(**decoder_options), rejections.append).posts(path))
    return posts, {rejection.line: rejection.reason for rejection in rejections}


def format_test_id(parameter):
    return str(parameter)[:20]


@pytest.mark.parametrize("compression_suffix", COMPRESSOR_BY_SUFFIX)
@pytest.mark.parametrize("file_format", ENCODER_BY_FORMAT)
def test_every_format_yields_same_posts_from_file_and_pipe(write_file, file_format, compression_suffix):
    content = COMPRESSOR_BY_SUFFIX[compression_suffix](ENCODER_BY_FORMAT[file_format](ROWS))
    assert read_file(write_file(f"posts.{file_format}{compression_suffix}", content)) == (POSTS, {})
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, content)
    os.close(write_descriptor)
    assert read_file(f"/dev/fd/{read_descriptor}") == (POSTS, {})
    os.close(read_descriptor)


@pytest.mark.parametrize("file_name", ["posts.csv", "posts.txt"])
@pytest.mark.parametrize(
    "content",
    [
        pytest.param("\ufeff" + format_csv(ROWS).replace("\n", "\r\n"), id="byte-order mark and CRLF"),
        pytest.param(format_csv(ROWS).replace("\n", "\r"), id="CR line endings"),
        pytest.param("sep=;\n" + format_csv(ROWS, ";"), id="semicolons"),
        pytest.param("Posts, text, and more\n,\n\n" + format_csv(ROWS) + ",\n\n", id="title"),
        pytest.param(format_csv(ROWS).replace("id,text", " ID , Text "), id="header case"),
        pytest.param(
            format_csv([{"": index} | row | {" ": ""} for index, row in enumerate(ROWS)]),
            id="unnamed columns",
        ),
        pytest.param(format_csv(ROWS[:1]) + "\ufeff" + format_csv(ROWS[1:]), id="concatenated files"),
    ],
)
def test_spreadsheet_export_yields_same_posts_as_standard_csv(write_file, file_name, content):
    assert read_file(write_file(file_name, content)) == (POSTS, {})


@pytest.mark.parametrize(
    ("file_name", "content", "expected_texts"),
    [
        ("a.txt", "Call, text, or write\n\n  second \n", ["Call, text, or write", "second"]),
        ("a.txt", "[VIDEO] a\ntext\ncall,text,write", ["[VIDEO] a", "text", "call,text,write"]),
        ("a.txt", 'Connected\n{"id": 1, "text": "a"}', ["Connected", "a"]),
        ("a.csv", 'text\nup, down\n"a, ""b"""\ntext\n', ["up, down", 'a, "b"', "text"]),
        ("a.csv", 'id, text\n1, "a, b"\n', ["a, b"]),
        ("a.csv", "id,id_str,full_text\n1.2E+18,12,a &amp; b\n", ["a & b"]),
        ("a.tsv", 'id\ttext\n1\t"Run" he said\n2\t"open\n3\tc\n', ['"Run" he said', '"open', "c"]),
        ("a.json", '{"id": 1,\n "text": "a"}', ["a"]),
        ("a.csv", 'id,text\n1,"Hello\nworld, again"', ["Hello\nworld, again"]),
        ("a.txt", "a\nb\nc\nok, text\nd, e", ["a", "b", "c", "ok, text", "d, e"]),
        ("a.txt", "a\0\nb", ["a\0", "b"]),
        ("a.json", "[]", []),
        ("a.csv", "", []),
    ],
)
def test_text_resembling_another_format_is_read_verbatim(write_file, file_name, content, expected_texts):
    posts, reasons_by_line = read_file(write_file(file_name, content))
    assert [post.text for post in posts] == expected_texts
    assert reasons_by_line == {}


@pytest.mark.parametrize(
    ("file_name", "content", "expected_line", "expected_reason"),
    [
        ("a.jsonl", f"{JSON_A}\n\nnonsense\n{JSON_B}", 3, "not valid JSON"),
        ("a.jsonl", f'{{"text": "cut",\n{JSON_A}\n{JSON_B}', 1, "not valid JSON"),
        ("a.jsonl", f'{JSON_A}\n{{"text": "{OVERSIZED_TEXT}"}}\n{JSON_B}', 2, "larger than"),
        ("a.json", f"[\n{JSON_A},\n5,\n{JSON_B}\n]", 3, "not a JSON object"),
        ("a.json", f'[\n{JSON_A},\n{{"text": "no brace",\n{JSON_B}\n]', 3, "not valid JSON"),
        ("a.json", f'[\n{JSON_A},\n{{"text": "a " quote"}},\n{JSON_B}\n]', 3, "not valid JSON"),
        ("a.json", f'[{JSON_A},\n{{"text": "{OVERSIZED_TEXT}"}}, {JSON_B}]', 2, "larger than"),
        ("a.json", f"[{JSON_A},\n{JSON_B},", 2, "truncated"),
        ("a.txt", b"a\ncaf\xe9\nb", 2, "UTF-8"),
        ("a.txt", f"a\n{OVERSIZED_TEXT}\nb", 2, "larger than"),
        ("a.csv", b"id,text\n1,a\n2,caf\xe9\n3,b", 3, "UTF-8"),
        ("a.csv", 'id,text\n"1\n",a\n2,up, down\n3,b', 4, "this row has 3"),
        ("a.csv", "id,text\n1,a\nTotal\n3,b", 3, "this row has 1"),
        ("a.csv", 'id,text\n1,"open\n2,a\n3,b', 2, "isn't closed"),
        ("a.csv", 'id,text\n1,"open\n2,a\n"3\n","b"', 2, "isn't closed"),
        ("a.csv", "id,text\n1,a\n1.23457E+18,c\n3,b", 3, "rounded the id"),
        ("a.csv", f"id,text\n1,a\n2,{OVERSIZED_TEXT}\n3,b", 3, "larger than"),
        ("a.csv", "id,text\n1,a\n1E+18,c\n3,b", 3, "rounded the id"),
        ("a.csv", "Tweet ID,text\n1,a\n1234567890123456800.0,c\n3,b", 3, "rounded the id"),
        ("a.tsv", 'id\ttext\nw\ta\nx\t"Safe\ny\tc\nz\t6 feet 2"\n4\tb', 3, "lines 3 to 5 may be one row"),
        ("a.csv", 'id,text\n1,a\n2,"Safe\n3,6 feet 2"\n4,b', 3, "lines 3 to 4 may be one row"),
        ("a.parquet", encode_parquet([{"text": text} for text in (b"a", b"caf\xe9", b"b")]), 2, "UTF-8"),
    ],
    ids=format_test_id,
)
def test_invalid_record_is_rejected_with_line_number_and_reading_continues(
    write_file, file_name, content, expected_line, expected_reason
):
    posts, reasons_by_line = read_file(write_file(file_name, content))
    assert [post.text for post in posts] == ["a", "b"]
    assert list(reasons_by_line) == [expected_line]
    assert expected_reason in reasons_by_line[expected_line]


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("a.csv", "id,body\n1,a", "`text_path`"),
        ("a.txt", "id,body\n1,a", "`text_path`"),
        ("a.csv", "text,Text\na,b", "more than one column named text"),
        ("a.txt", format_csv(ROWS).encode("utf-16"), "save it as UTF-8"),
        ("a.txt", "你好".encode("utf-16"), "save it as UTF-8"),
        *(
            ("a.txt", "Привет мир\r\nкак дела\r\n".encode(encoding), "save it as UTF-8")
            for encoding in ("utf-16", "utf-16-le", "utf-16-be")
        ),
        ("a.xlsx", compress_zip("", ["xl/workbook.xml", "xl/styles.xml"]), "save it as CSV"),
        ("a.parquet", encode_parquet(ROWS)[:-20], "Parquet"),
        ("a.csv.zst", zstd.compress(b"")[:4] + b"\xff" * 20, "can't read"),
        *(
            (f"a.csv{suffix}", compress(format_csv(ROWS).encode())[:-9], "can't read")
            for suffix, compress in COMPRESSOR_BY_SUFFIX.items()
            if suffix
        ),
    ],
    ids=format_test_id,
)
def test_unreadable_file_raises_error_with_cause(write_file, file_name, content, expected_message):
    with pytest.raises(LexganError, match=expected_message):
        read_file(write_file(file_name, content))


@pytest.mark.parametrize("title", ["", "Export\n\n"])
@pytest.mark.parametrize("delimiter", [",", ", ", "\t"])
@pytest.mark.parametrize("second_column", ["label", "score"])
def test_table_is_detected_without_table_suffix(write_file, title, delimiter, second_column):
    content = f"{title}text{delimiter}{second_column}\nhello there{delimiter}1\n"
    posts, reasons_by_line = read_file(write_file("a.txt", content))
    assert [post.text for post in posts] == ["hello there"]
    assert reasons_by_line == {}


@pytest.mark.parametrize(
    ("chunks", "expected_texts"),
    [([b"Export\n", b"b\n"], ["Export", "b"]), ([b"text, label\na, 1\n", b"b, 0\n"], ["a", "b"])],
)
def test_open_pipe_yields_post_before_next_is_written(chunks, expected_texts):
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, chunks[0])
    reader = FileReader(before_blocking_read=lambda: pytest.fail("the read would block"))
    posts = reader.posts(f"/dev/fd/{read_descriptor}")
    first_post = next(posts)
    os.write(write_descriptor, chunks[1])
    assert [first_post.text, next(posts).text] == expected_texts
    os.close(read_descriptor)
    os.close(write_descriptor)


def test_callback_error_is_not_reported_as_read_error():
    def raise_write_error():
        raise LexganError("can't write")

    read_descriptor, write_descriptor = os.pipe()
    with pytest.raises(LexganError, match=r"^can't write$"):
        next(FileReader(before_blocking_read=raise_write_error).posts(f"/dev/fd/{read_descriptor}"))
    os.close(read_descriptor)
    os.close(write_descriptor)


@pytest.mark.parametrize(
    "content",
    [
        "tweet_id,text\n1,a",
        "Tweet ID,full_text\n1,a",
        "postId,text\n1,a",
        "post_id,comment_id,text\n9,1,a",
        "post_id,id,text\n9,1,a",
        "id,text\n1.0,a",
    ],
)
def test_default_id_columns_are_recognised(write_file, content):
    [post], _ = read_file(write_file("a.csv", content))
    assert (post.id, post.text) == ("1", "a")


@pytest.mark.parametrize("content", ["full_text\nhello\n", "id_str,text\n,hello\n"])
def test_tweet_without_id_gets_same_id_in_file_and_kafka(write_file, content):
    path = write_file("a.csv", content)
    [plain_post], _ = read_file(write_file("a.txt", "hello"))
    expected_posts = [Post(plain_post.id, "hello", platform="x")]
    [message] = FileReader().read_messages(path)
    assert read_file(path) == (expected_posts, {})
    assert Decoder().decode(message.value) == expected_posts


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_table_without_id_path_column_raises_error(write_file, file_format):
    path = write_file(f"a.{file_format}", ENCODER_BY_FORMAT[file_format](ROWS))
    with pytest.raises(LexganError, match=r"no column named key.*`id_path`"):
        read_file(path, id_path="key")


def test_parquet_skips_null_text_and_unused_columns(tmp_path):
    out_of_range_times = pa.array([2**62, 0], pa.timestamp("us"))
    columns = {"id": [1, 2], "text": ["a", None], "data": [b"x" * 900_000, None], "time": out_of_range_times}
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table(columns), path)
    reader = FileReader()
    assert list(reader.posts(path)) == [Post("1", "a")]
    assert reader.skipped_count == 1
    with pytest.raises(LexganError, match="not a readable Parquet file"):
        read_file(path, copy_fields=["time"])


@pytest.mark.parametrize(
    ("row", "decoder_options"),
    [
        ({"post": {"key": "1", "body": "a"}}, {"id_path": "post.key", "text_path": "post.body"}),
        ({"post.key": "1", "post.body": "a"}, {"id_path": "post.key", "text_path": "post.body"}),
        ({"id": 1, "text": "cut", "extended_tweet": {"full_text": "a"}}, {}),
        ({"id": 1, "text": None, "account": {"acct": "n"}, "content": "<p>a</p>"}, {}),
        ({"data": {"id": "1", "text": "a"}}, {}),
    ],
)
def test_parquet_reads_post_from_nested_columns(write_file, row, decoder_options):
    path = write_file("a.parquet", encode_parquet([row]))
    [post], _ = read_file(path, **decoder_options)
    assert (post.id, post.text) == ("1", "a")


def test_paths_match_columns_case_insensitively(write_file):
    path = write_file("a.csv", "Key;BODY;user.name\n5;a;n\n")
    decoder_options = {"id_path": "key", "text_path": "Body", "copy_fields": ["user.name"]}
    assert read_file(path, **decoder_options) == ([Post("5", "a", {"user.name": "n"})], {})


def test_parquet_preserves_int64_ids_timestamps_and_binary_text(write_file):
    row = {"ID": 2**63 - 1, "Text": "é".encode(), "time": datetime(2020, 1, 2, tzinfo=UTC)}
    posts, _ = read_file(write_file("a.parquet", encode_parquet([row])), copy_fields=["time"])
    assert posts == [Post(str(2**63 - 1), "é", {"time": "2020-01-02T00:00:00Z"})]


@pytest.mark.parametrize("file_format", ENCODER_BY_FORMAT)
def test_messages_decode_to_same_posts_at_any_kafka_offset(write_file, file_format):
    rows = [{"id": post_id, "text": "same"} for post_id in ("", "", "5")]
    path = write_file(f"a.{file_format}", ENCODER_BY_FORMAT[file_format](rows))
    file_posts, _ = read_file(path)
    source = Source("posts", 3, 99)
    messages = list(FileReader().read_messages(path))
    kafka_posts = [post for message in messages for post in Decoder().decode(message.value, source)]
    assert kafka_posts == [Post(post.id, "same", source=source) for post in file_posts]
    assert [message.post_id for message in messages] == [post.id for post in file_posts]
    assert len({post.id for post in file_posts}) == 3


def test_notices_are_counted_as_skipped_and_yielded_unchanged(write_file):
    lines = [b'{"delete": {"status": {"id": 5}}}', b'{"id": 1, "text": " "}', b'{"id": 2, "text": "a"}']
    reader = FileReader()
    messages = list(reader.read_messages(write_file("a.jsonl", b"\n".join(lines))))
    assert [message.value for message in messages] == lines
    assert [message.post_id for message in messages] == ["5", "", "2"]
    assert reader.skipped_count == 2


@pytest.mark.parametrize("file_format", ["jsonl", "json", "csv"])
def test_peak_memory_is_under_one_tenth_of_file_size(write_file, file_format):
    rows = [{"id": "1", "text": "x" * 4000}] * 5000
    path = write_file(f"large.{file_format}", ENCODER_BY_FORMAT[file_format](rows))
    tracemalloc.start()
    post_count = sum(1 for _ in FileReader().posts(path))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert post_count == len(rows)
    assert peak_bytes < path.stat().st_size / 10


@pytest.mark.parametrize("padding", ["", "x"])
def test_escape_sequence_at_chunk_boundary_does_not_end_string(write_file, padding):
    text = padding + '"' * 100_000
    path = write_file("a.json", json.dumps([{"id": "1", "text": text}] * 2))
    assert read_file(path) == ([Post("1", text)] * 2, {})


@given(
    st.sampled_from(list(ENCODER_BY_FORMAT)),
    st.lists(st.text(TEXT_CHARACTERS).filter(str.strip), min_size=1, max_size=4),
)
def test_arbitrary_text_round_trips_through_every_format(write_file, file_format, texts):
    assume(file_format != "tsv" or not any("\t" in text.partition("\n")[2] for text in texts))
    posts = [Post(str(index), text) for index, text in enumerate(texts)]
    content = ENCODER_BY_FORMAT[file_format]([{"id": post.id, "text": post.text} for post in posts])
    assert read_file(write_file(f"arbitrary.{file_format}", content)) == (posts, {})


@given(st.lists(st.text('",a', max_size=6), max_size=8))
def test_arbitrary_quoting_does_not_drop_following_valid_row(write_file, lines):
    content = "\n".join(["id,text", *lines, "last,valid"])
    posts, reasons_by_line = read_file(write_file("arbitrary.csv", content))
    assert posts[-1] == Post("last", "valid")
    assert all(2 <= line_number <= len(lines) + 1 for line_number in reasons_by_line)
