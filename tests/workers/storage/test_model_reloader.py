from itertools import groupby

from pydantic import SecretStr

from benchmarks.harness.delivery_check import are_verdicts_equivalent
from benchmarks.harness.load_generator import generate_load
from benchmarks.harness.services import wait_until
from lexgan import Moderator
from lexgan.feeds.post import Post
from lexgan_workers.commands.models import promote_model, roll_back_model
from lexgan_workers.settings import Settings
from lexgan_workers.storage import model_reloader
from lexgan_workers.storage.model_registry import open_model_registry


def test_promotion_and_rollback_under_load_give_each_post_one_verdict_from_one_model(
    settings, topic_client, run_stream, moderator, texts, alternative_model_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(model_reloader, "POLL_INTERVAL_SECONDS", 0.1)
    settings = settings.model_copy(update={"model_store": SecretStr(str(tmp_path))})
    alternative_moderator = Moderator.load(alternative_model_directory)
    promote_model(settings, None)

    def wait_until_serving(version):
        wait_until(lambda: stream.stats.get_status().model == version, f"model {version} to be loaded")
        min_post_count = len(published_posts) + len(texts)
        wait_until(
            lambda: stream.stats.get_status().counts["posts"] > min_post_count,
            "every text to be scored again",
        )

    with run_stream(settings) as stream:
        with generate_load(topic_client, texts, posts_per_second=400) as published_posts:
            wait_until_serving(moderator.version)
            promote_model(settings, str(alternative_model_directory), force=True)
            wait_until_serving(alternative_moderator.version)
            roll_back_model(settings)
            wait_until_serving(moderator.version)
        topic_client.wait_until_committed()

    verdicts = sorted(topic_client.read_verdicts(), key=lambda verdict: int(verdict.id))
    assert [int(verdict.id) for verdict in verdicts] == list(range(len(published_posts)))

    expected_verdicts_by_version = {
        moderator.version: moderator.moderate(texts),
        alternative_moderator.version: alternative_moderator.moderate(texts),
    }
    for verdict in verdicts:
        expected_verdict = expected_verdicts_by_version[verdict.model][int(verdict.id) % len(texts)]
        assert are_verdicts_equivalent(verdict, expected_verdict)

    partition_versions = [verdict.model for verdict in verdicts if verdict.source.partition == 0]
    served_versions = [version for version, _ in groupby(partition_versions)]
    assert served_versions == [moderator.version, alternative_moderator.version, moderator.version]


def test_trusted_authors_apply_to_a_promoted_model(texts, alternative_model_directory, tmp_path):
    settings = Settings(model_store=str(tmp_path), trusted_authors="newsroom")
    promote_model(settings, str(alternative_model_directory), force=True)
    reloader = model_reloader.ModelReloader(settings, initial_moderator := Moderator.load())
    reloader._reload_if_changed(open_model_registry(settings))
    verdicts = reloader.moderator.moderate([Post("1", text, author="newsroom") for text in texts])
    assert reloader.moderator is not initial_moderator
    assert {(verdict.decision, verdict.trusted) for verdict in verdicts} == {
        ("passed", True),
        ("passed", False),
    }
