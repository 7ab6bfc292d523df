import asyncio
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from lexgan.feeds.json_parsing import parse_json
from lexgan_workers.api.schemas import read_json_body

STRING_PARTS = [r"\ud83d", r"\uDE00", r"\uDBFF", r"\ud7ff", r"\ue000", r"\\", r"\n", "ud83d", "ude00", "é"]


@given(st.lists(st.sampled_from(STRING_PARTS)))
def test_escapes_are_read_as_in_a_file(string_parts):
    body = f'"{"".join(string_parts)}"'.encode()

    async def stream_body():
        yield body

    text = asyncio.run(read_json_body(SimpleNamespace(stream=stream_body), str))

    assert text == parse_json(body)
