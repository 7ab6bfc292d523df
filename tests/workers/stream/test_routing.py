import json
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from lexgan.feeds.messages import Decoder
from lexgan.inference.verdict import Verdict
from lexgan_workers.settings import Settings
from lexgan_workers.stream.decoded_batch import DecodedBatch
from lexgan_workers.stream.input_timestamp import InputTimestamps
from lexgan_workers.stream.routing import route_batch

SETTINGS = Settings.model_construct(passed_topic="posts.passed")
DECISIONS = ("flagged", "anomalous", "passed")

lengths = st.integers(0, 1500)
tweets = st.builds(lambda number, length: {"id": str(number), "text": "é" * length}, st.integers(1), lengths)
json_messages = st.one_of(
    tweets,
    st.builds(lambda page_tweets: {"data": page_tweets}, st.lists(tweets, max_size=3)),
    st.builds(lambda length: {"delete": {"status": {"id_str": "9" * length}}}, lengths),
)
record_values = st.one_of(
    st.none(), st.binary(), json_messages.map(lambda message: json.dumps(message).encode())
)
record_keys = st.one_of(st.none(), lengths.map(bytes))


def create_records(key_value_pairs):
    return [
        SimpleNamespace(topic="posts", partition=0, offset=offset, timestamp=0, key=key, value=value)
        for offset, (key, value) in enumerate(key_value_pairs)
    ]


def create_verdict(post):
    """Return a verdict for `post` whose decision depends only on the length of its text."""
    fixed_fields = {"rumor_score": 0.5, "anomaly_score": 0.5, "tokens": (), "story": "", "model": ""}
    decision = DECISIONS[len(post.text) % 3]
    return Verdict(
        schema=1, id=post.id, decision=decision, text=post.text, source=post.source, **fixed_fields
    )


@given(st.lists(st.tuples(record_keys, record_values), max_size=8), st.integers(600, 4000))
def test_every_record_is_counted_once_and_every_message_fits_the_size_limit(key_value_pairs, size_limit):
    batch = DecodedBatch(create_records(key_value_pairs), Decoder())
    size_limits = dict.fromkeys(SETTINGS.output_topics, size_limit)
    verdicts = [create_verdict(post) for post in batch.posts]

    routed_batch = route_batch(batch, verdicts, InputTimestamps(batch.records), SETTINGS, size_limits)

    counts = routed_batch.counts
    assert counts["records"] == len(key_value_pairs) == counts["decoded"] + counts["skipped"] + counts["dead"]
    assert counts["posts"] == sum(counts[decision] for decision in DECISIONS)
    assert counts["posts"] == len(routed_batch.verdict_messages)
    for counter_name in (*DECISIONS, "dead", "deleted"):
        messages = routed_batch.messages_by_topic[f"posts.{counter_name}"]
        assert len(messages) == counts[counter_name]
        assert all(message.size_bytes <= size_limit for message in messages)
    published_offsets = {
        json.loads(message.value)["source"]["offset"] for message in routed_batch.verdict_messages
    }
    assert not published_offsets & {source.offset for source in routed_batch.dead_letter_reasons}


def test_dead_letter_reason_names_the_environment_variable_to_set():
    batch = DecodedBatch(create_records([(None, b'{"note": "good morning"}')]), Decoder())
    size_limits = dict.fromkeys(SETTINGS.output_topics, 4000)

    routed_batch = route_batch(batch, [], InputTimestamps(batch.records), SETTINGS, size_limits)

    [dead_letter] = routed_batch.messages_by_topic[SETTINGS.dead_topic]
    assert b"LEXGAN_TEXT_PATH" in dict(dead_letter.headers)["reason"]
