import json
from contextlib import closing
from zlib import crc32

import psutil
import pytest
from redis import Redis

from benchmarks.harness.delivery_check import are_verdicts_equivalent
from benchmarks.harness.load_generator import encode_post
from benchmarks.harness.services import wait_until
from lexgan.inference.verdict import Score, Token
from lexgan_workers.storage.deletions import DeletionHistory
from lexgan_workers.storage.score_cache import NEW_TEXT_SAMPLE_SIZE, ScoreCache


@pytest.fixture
def redis(services):
    with Redis.from_url(f"redis://{services.redis.address}") as client:
        client.flushall()
        yield client


@pytest.fixture
def cache(settings, redis):
    with closing(ScoreCache(settings, DeletionHistory())) as cache:
        yield cache


def score_by_length(texts):
    return [Score(len(text), 0.5, "story") for text in texts]


def score_and_count_hits(cache, texts, model_version="v1"):
    result = cache.get_or_compute_scores(texts, model_version, score_by_length)
    cache.enqueue_write(result.entries_to_store, [])
    assert result.scores == score_by_length(texts)
    return result.hit_count


def wait_until_cached(cache, texts):
    wait_until(lambda: score_and_count_hits(cache, texts) == len(texts), "every text to be a cache hit")


def publish_and_wait(topic_client, texts):
    topic_client.write_records(encode_post(post_number, texts) for post_number in range(len(texts)))
    topic_client.wait_until_committed()


def get_hit_count(stream):
    return stream.stats.get_status().counts["cache_hits"]


def test_a_cache_hit_is_published_and_equals_the_computed_verdict(
    settings, topic_client, run_stream, moderator, texts, redis
):
    expected_verdicts = moderator.moderate(texts)
    explained_count = sum(bool(verdict.tokens) for verdict in expected_verdicts)

    def publish_and_count_hits():
        previous_hit_count = get_hit_count(stream)
        publish_and_wait(topic_client, texts)
        return get_hit_count(stream) - previous_hit_count

    with run_stream(settings) as stream:
        wait_until(lambda: publish_and_count_hits() > explained_count, "cache hits for passed posts")

    verdicts = list(topic_client.read_verdicts())
    assert len(verdicts) == sum(topic_client.get_end_offsets(settings.input_topic)) >= 2 * len(texts)
    assert all(are_verdicts_equivalent(verdict, expected_verdicts[int(verdict.id)]) for verdict in verdicts)


def test_only_published_verdicts_are_stored_by_id_and_every_key_has_a_ttl(
    settings, topic_client, run_stream, moderator, texts, redis
):
    published_ids = {verdict.id for verdict in moderator.moderate(texts) if verdict.decision != "passed"}
    key_pattern = f"lexgan:verdict:{settings.group}:*"

    def publish_and_count_verdict_keys():
        publish_and_wait(topic_client, texts)
        return len(redis.keys(key_pattern))

    with run_stream(settings.model_copy(update={"passed_topic": None, "cache_seconds": 600})):
        wait_until(
            lambda: publish_and_count_verdict_keys() >= len(published_ids), "the verdicts to be stored"
        )

    assert {json.loads(redis.get(key))["id"] for key in redis.keys(key_pattern)} == published_ids
    assert all(0 < redis.ttl(key) <= 600 for key in redis.keys("*"))


def test_a_text_repeated_in_a_batch_is_scored_once(cache):
    scored_batches = []

    def record_and_score_batch(texts):
        scored_batches.append(texts)
        return score_by_length(texts)

    cache.get_or_compute_scores(["a", "bb", "a"], "v1", record_and_score_batch)

    assert scored_batches == [["a", "bb"]]


def test_a_score_is_stored_only_if_it_has_an_explanation_or_its_text_repeats(cache):
    def score_texts(texts):
        tokens = (Token("rumor", 0, 5, 1.0, 0.5),)
        return [Score(0.5, 0.5, story=text, tokens=tokens if text == "rumor" else ()) for text in texts]

    def select_texts_to_store(*texts):
        result = cache.get_or_compute_scores(texts, "v1", score_texts)
        return [score.story for score in result.entries_to_store.values()]

    assert select_texts_to_store("chatter", "rumor", "joke") == ["rumor"]
    assert select_texts_to_store("news", "joke") == ["joke"]


def test_new_texts_are_all_looked_up_only_if_a_sample_of_them_is_cached(settings, cache, redis):
    texts = [f"post {index}" for index in range(4 * NEW_TEXT_SAMPLE_SIZE)]
    redis.config_resetstat()
    score_and_count_hits(cache, texts)
    assert redis.info("stats")["keyspace_misses"] <= NEW_TEXT_SAMPLE_SIZE

    def count_hits_of_new_replica():
        score_and_count_hits(cache, texts)
        with closing(ScoreCache(settings, DeletionHistory())) as new_cache:
            return score_and_count_hits(new_cache, texts)

    wait_until(lambda: count_hits_of_new_replica() > 3 * NEW_TEXT_SAMPLE_SIZE, "hits beyond the sample")


def test_a_score_of_another_model_version_is_a_miss(cache):
    wait_until_cached(cache, ["a"])

    assert score_and_count_hits(cache, ["a"], model_version="v2") == 0


def test_an_entry_of_the_first_release_is_a_miss(cache, redis):
    wait_until_cached(cache, ["a"])
    [key] = redis.keys("lexgan:score:v1:*")
    payload = redis.get(key)[4:]
    redis.set(key, crc32(key + payload).to_bytes(4) + payload)

    assert score_and_count_hits(cache, ["a"]) == 0


def test_corrupt_entries_are_misses_and_are_overwritten(cache, redis):
    texts = ["a" * length for length in range(1, 7)]
    wait_until_cached(cache, texts)
    keys = redis.keys()
    redis.set(keys[0], b"junk")
    redis.set(keys[1], redis.get(keys[1])[:-1] + b"x")
    redis.set(keys[2], redis.get(keys[5]))
    redis.set(keys[3], b"")
    redis.delete(keys[4])
    redis.lpush(keys[4], "a list")

    assert score_and_count_hits(cache, texts) <= 1
    wait_until_cached(cache, texts)


def test_reads_back_off_while_redis_hangs_and_resume_when_it_recovers(services, cache, redis):
    wait_until_cached(cache, ["a"])
    redis.config_resetstat()
    redis_process = psutil.Process(services.redis.process.pid)
    redis_process.suspend()
    try:
        assert [score_and_count_hits(cache, ["a"]) for _ in range(100)] == [0] * 100
    finally:
        redis_process.resume()

    wait_until_cached(cache, ["a"])
    assert redis.info("commandstats")["cmdstat_mget"]["calls"] < 10


def test_the_stream_runs_without_redis_and_uses_it_after_it_restarts(
    services, settings, topic_client, run_stream, texts
):
    def publish_and_get_hit_count():
        publish_and_wait(topic_client, texts[:1])
        return get_hit_count(stream)

    services.redis.stop()
    with run_stream(settings) as stream:
        try:
            assert [publish_and_get_hit_count(), publish_and_get_hit_count()] == [0, 0]
        finally:
            services.redis.start()
        wait_until(publish_and_get_hit_count, "a cache hit")

    assert stream.stats.get_status().counts["interruptions"] == 0
