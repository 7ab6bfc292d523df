import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lexgan.feeds import input_stream
from lexgan.feeds.files import FileReader
from lexgan.feeds.input_stream import UnreadableFileError

LONG_TEXT = "dam " * 100_000
ROW_COUNT = 400


def repeat_long_text():
    return pa.DictionaryArray.from_arrays([0] * ROW_COUNT, [LONG_TEXT])


@pytest.mark.parametrize("encoding", ["dictionary", "nested dictionary", "delta"])
def test_a_small_file_that_repeats_a_long_value_is_refused_before_any_row(tmp_path, encoding):
    table = pa.table({"text": repeat_long_text()})
    options = {}
    if encoding == "nested dictionary":
        texts = pa.StructArray.from_arrays([repeat_long_text()], ["text"])
        table = pa.table({"data": pa.ListArray.from_arrays([0, 0, ROW_COUNT], texts)})
    elif encoding == "delta":
        table = pa.table({"text": repeat_long_text().cast(pa.string())})
        options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    pq.write_table(table, tmp_path / "a.parquet", store_schema=False, compression="zstd", **options)

    with pytest.raises(UnreadableFileError, match="decode to more than 134,217,728"):
        next(FileReader().posts(tmp_path / "a.parquet"))


def test_one_long_value_among_many_short_repeats_is_read(tmp_path):
    texts = [LONG_TEXT, *["a"] * 5000]
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet", row_group_size=3000)

    assert [post.text for post in FileReader().posts(tmp_path / "a.parquet")] == texts


def test_an_unread_column_does_not_count_toward_the_size_limit(tmp_path):
    pq.write_table(pa.table({"text": ["a"] * ROW_COUNT, "html": repeat_long_text()}), tmp_path / "a.parquet")

    assert len(list(FileReader().posts(tmp_path / "a.parquet"))) == ROW_COUNT


@pytest.mark.parametrize("magic", [b"PAR1\x15", b""])
def test_a_compressed_file_is_refused_at_the_decompression_limit(tmp_path, monkeypatch, magic):
    monkeypatch.setattr(input_stream, "MAX_DECOMPRESSED_PARQUET_BYTES", 2**20)
    (tmp_path / "a.parquet.gz").write_bytes(gzip.compress(magic + bytes(2**21)))

    with pytest.raises(UnreadableFileError, match="more than 1,048,576 bytes: decompress it first"):
        next(FileReader().posts(tmp_path / "a.parquet.gz"))
