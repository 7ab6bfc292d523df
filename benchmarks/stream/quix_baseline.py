"""The throughput baseline: Quix Streams with a batching sink that runs MiniLM.

Its delivery is at-least-once, which costs less than lexgan's exactly-once delivery.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.harness.load_generator import encode_post
from benchmarks.harness.topic_client import TopicClient
from lexgan_workers.settings import Settings

MAX_BATCH_SIZE = 1000
PHEME_EVENT_COUNT = 5


@contextmanager
def spawn_quix_process(data_directory: Path, topic_client: TopicClient) -> Iterator[int]:
    """Run the baseline in a child process, and yield its process id after it has committed one post."""
    process = get_context("spawn").Process(
        target=_run_application, args=(data_directory, topic_client.settings)
    )
    process.start()
    try:
        topic_client.write_records([encode_post(0, ["Good morning"])])
        topic_client.wait_until_committed()
        assert process.pid
        yield process.pid
    finally:
        process.kill()


def _run_application(data_directory: Path, settings: Settings) -> None:
    # These need the `peers` extra, which only `--peer` requires.
    from quixstreams import Application
    from quixstreams.sinks import BatchingSink

    from benchmarks.papers.rumor_experiment import load_pheme
    from benchmarks.peer_classifiers import fit_minilm_classifier

    training_data = load_pheme(data_directory, PHEME_EVENT_COUNT)
    training_texts = [example.text for example in training_data.labelled]
    predict_logits = fit_minilm_classifier(training_texts, training_data.labels)
    app = Application(
        settings.kafka_servers[0],
        consumer_group=settings.group,
        auto_offset_reset="earliest",
        commit_every=MAX_BATCH_SIZE,
        commit_interval=0.5,
        consumer_poll_timeout=0.05,
        loglevel="ERROR",
    )
    producer = app.get_producer()

    class FlaggedPostSink(BatchingSink):  # type: ignore[misc]
        def write(self, batch: Any) -> None:
            posts = [item.value for item in batch]
            logits = predict_logits([post["text"] for post in posts]).tolist()
            for post, logit in zip(posts, logits, strict=True):
                if logit > 0:
                    value = msgspec.json.encode(post | {"score": logit})
                    producer.produce(settings.flagged_topic, value, key=post["id"])
            producer.flush()

    app.dataframe(app.topic(settings.input_topic)).sink(FlaggedPostSink())
    app.run()
