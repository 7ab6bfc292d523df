import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from kafka.admin import ConfigResource

from benchmarks.harness.load_generator import encode_post
from benchmarks.harness.services import wait_until
from lexgan.datasets import read_examples
from lexgan.errors import LexganError
from lexgan.model.artifact import Model
from lexgan.retraining.feedback_dataset import FeedbackDataset
from lexgan.text.story_key import compute_story_key
from lexgan.training.trainer import run_phases
from lexgan_workers.commands.models import promote_model, release_pinned_model, roll_back_model
from lexgan_workers.commands.promotion_checks import PromotionRefusedError
from lexgan_workers.formats.feedback_record import FeedbackRecord
from lexgan_workers.kafka.clients import open_admin_client
from lexgan_workers.settings import Settings
from lexgan_workers.storage.archive import open_archive
from lexgan_workers.storage.model_registry import open_model_registry
from lexgan_workers.training import retraining_job
from lexgan_workers.training.data_loading import TrainingOptions
from lexgan_workers.training.retraining_job import RetrainingJob, find_new_story_keys

STARTER_VERSION = Model.load().version


def run_job_in_process(job, *_ray_arguments):
    *_, final_state = run_phases(job.create_context(), job.recipe.phases)
    return final_state


def get_version_history(settings):
    return open_model_registry(settings).get_version_history()


@pytest.fixture
def run_retraining(monkeypatch, tmp_path):
    """A function that runs the job without Ray, for speed, and returns the reports that it wrote."""
    monkeypatch.setattr(retraining_job, "configure_logging", lambda _: None)
    monkeypatch.setattr(retraining_job, "run_job", run_job_in_process)

    def run_retraining(settings, base_options=None):
        existing_report_paths = set(tmp_path.glob("reports/*"))
        RetrainingJob(settings, base_options, worker_count=1, device="cpu").run()
        new_report_paths = set(tmp_path.glob("reports/*")) - existing_report_paths
        return [json.loads(path.read_text()) for path in new_report_paths]

    return run_retraining


def test_retraining_on_ray_promotes_a_better_model_and_a_second_run_changes_nothing(
    settings, texts, run_lexgan, tmp_path, publish_new_rumor_feedback
):
    publish_new_rumor_feedback(settings)

    first_run = run_lexgan(settings, "retrain")
    second_run = run_lexgan(settings, "retrain")

    assert (first_run.returncode, second_run.returncode) == (0, 0), first_run.stderr
    versions = get_version_history(settings)
    assert f"Model {versions[-1]} is live, in place of {STARTER_VERSION}" in first_run.stdout
    assert "same reviews" in second_run.stdout
    assert len(versions) == 2
    assert open_model_registry(settings).read_pointer().promotions[versions[-1]].user == "lexgan retrain"
    assert len(list(tmp_path.glob("reports/*"))) == 2
    assert list(tmp_path.glob("scratch/*")) == []
    scan_run = run_lexgan(settings, "scan", "-", input="garlic tea cures diabetes they say")
    assert json.loads(scan_run.stdout)["decision"] == "flagged"

    backtest = json.loads(run_lexgan(settings, "backtest", STARTER_VERSION, "--json").stdout)
    assert (backtest["models"], backtest["posts"]) == ([versions[-1], STARTER_VERSION], len(texts))
    assert 0 < len(backtest["widest"]) <= backtest["disagreements"]
    assert backtest["widest"][0]["second"]["text"] in run_lexgan(settings, "backtest", STARTER_VERSION).stdout


def test_two_concurrent_runs_promote_once_and_archive_no_duplicates(
    settings, texts, run_retraining, publish_new_rumor_feedback
):
    publish_new_rumor_feedback(settings)
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(run_retraining, [settings] * 2))
    archive = open_archive(settings)
    assert len(get_version_history(settings)) == 2
    assert len(archive.read_posts()) == len(texts)
    assert len(archive.read_feedback()) == 200


def test_training_is_skipped_without_reviews_and_random_labels_are_refused(
    settings, run_retraining, publish_new_rumor_feedback
):
    assert [report["outcome"] for report in run_retraining(settings)] == ["too little"]
    rng = random.Random(0)
    publish_new_rumor_feedback(settings, relabel=lambda _: rng.choice(["rumor", "non-rumor"]))
    [report] = run_retraining(settings)
    assert report["outcome"] == "refused"
    with pytest.raises(PromotionRefusedError, match="retraining refused it"):
        promote_model(settings, report["candidate"])
    assert get_version_history(settings) == (STARTER_VERSION,)

    promote_model(settings, report["candidate"], force=True)
    assert get_version_history(settings) == (STARTER_VERSION, report["candidate"])


@pytest.mark.parametrize(
    ("live_rate", "candidate_rate", "expected_result"),
    [(0.4, 0.5, True), (0.4, 0.6, False), (0.55, 0.6, True)],
)
def test_a_candidate_may_not_cross_max_flag_rate(monkeypatch, live_rate, candidate_rate, expected_result):
    rates = {"live": live_rate, "candidate": candidate_rate}
    monkeypatch.setattr(retraining_job, "measure_flag_rate", lambda model, _texts: rates[model])
    job = RetrainingJob(Settings(max_flag_rate=0.5), None, worker_count=1, device="cpu")

    result = job._check_max_flag_rate("live", "candidate", FeedbackDataset.from_reviews([], ["hello"]))

    assert result.passed == expected_result


@pytest.mark.parametrize("expected_outcome", ["awaiting approval", "pinned"])
def test_a_passing_candidate_is_not_promoted_until_approval_or_release(
    settings, run_retraining, alternative_model_directory, expected_outcome, publish_new_rumor_feedback
):
    publish_new_rumor_feedback(settings)
    if expected_outcome == "pinned":
        promote_model(settings, str(alternative_model_directory), force=True)
        roll_back_model(settings)
    else:
        settings = settings.model_copy(update={"promotion": "on-approval"})

    [report] = run_retraining(settings)

    assert report["outcome"] == expected_outcome
    assert get_version_history(settings) == (STARTER_VERSION,)
    release_pinned_model(settings)
    promote_model(settings, report["candidate"])
    assert get_version_history(settings) == (STARTER_VERSION, report["candidate"])


def test_a_story_is_new_only_if_all_its_reviews_follow_the_training_of_the_live_model():
    reviews = [
        FeedbackRecord(
            id=text,
            text=text,
            label="rumor",
            reviewer="ann",
            created_at=datetime(2027, 1, day, tzinfo=UTC),
            model=model,
        )
        for text, day, model in [
            ("earlier", 1, "previous"),
            ("later", 3, None),
            ("before a rollback", 1, "live"),
            ("reviewed twice", 1, None),
            ("RT reviewed twice", 3, "live"),
        ]
    ]
    new_story_keys = find_new_story_keys(reviews, "live", promoted_at=datetime(2027, 1, 2, tzinfo=UTC))
    assert new_story_keys == {compute_story_key("later"), compute_story_key("before a rollback")}


def test_a_candidate_is_refused_if_reviews_are_retracted_or_deleted_during_training(
    settings, run_retraining, monkeypatch, publish_reviews, publish_new_rumor_feedback
):
    def retract_review_and_run_job(job, *_ray_arguments):
        publish_reviews([("rumor-1", "", None)])
        open_archive(settings).delete_reviews(["rumor-2"])
        return run_job_in_process(job)

    publish_new_rumor_feedback(settings)
    monkeypatch.setattr(retraining_job, "run_job", retract_review_and_run_job)

    [report] = run_retraining(settings)

    assert [check["name"] for check in report["checks"] if not check["passed"]] == ["decisions"]
    assert report["checks"][-1]["finding"].startswith("2 were")
    assert get_version_history(settings) == (STARTER_VERSION,)


def test_with_base_data_a_candidate_is_trained_from_scratch_on_it_and_the_reviews(
    settings, topic_client, toy_data_directory, run_retraining, publish_reviews, tmp_path_factory
):
    posts_path = toy_data_directory / "posts.jsonl"
    examples = read_examples(posts_path)
    example_texts = [example.text for example in examples]
    base_path = tmp_path_factory.mktemp("base") / "base.jsonl"
    base_path.write_text("\n".join(posts_path.read_text().splitlines()[:200]))
    publish_reviews([(example.id, example.text, example.label) for example in examples[200:320]])
    topic_client.write_records(encode_post(number, example_texts) for number in range(320, 600))
    vectors = str(toy_data_directory / "vectors.txt")

    [report] = run_retraining(
        settings, TrainingOptions([base_path], settings.create_decoder(), vectors=vectors)
    )

    with open_model_registry(settings).download_version(report["candidate"]) as model_directory:
        row_counts = json.loads((model_directory / "metrics.json").read_text())["trained_on"]
    assert 200 < row_counts["labelled"] < 0.9 * 320
    assert row_counts["unlabelled"] > 100


def test_a_replica_loads_feedback_before_its_first_post_and_keeps_it_after_a_model_swap(
    settings, topic_client, run_stream, publish_reviews, alternative_model_directory
):
    text = "Dam reportedly bursts near Tolvik, 40 feared drowned, officials say"
    publish_reviews([("reviewed", text, "non-rumor")])
    topic_client.write_records([encode_post(0, [text])])
    with run_stream(settings) as processor:
        topic_client.wait_until_committed()
        promote_model(settings, str(alternative_model_directory), force=True)
        wait_until(lambda: processor.stats.get_status().model != STARTER_VERSION, "the model swap")
        for post_number in 1, 2:  # the second post is a cache hit
            topic_client.write_records([encode_post(post_number, [f"RT @news: {text}"])])
            topic_client.wait_until_committed()
    verdicts = list(topic_client.read_verdicts())
    overrides = [(verdict.decision, verdict.feedback.lesson) for verdict in verdicts]
    assert overrides == [("passed", "reviewed")] * 3
    assert len({verdict.model for verdict in verdicts}) == 2


def test_a_failed_run_writes_a_report_that_the_metrics_expose(settings, run_retraining, run_api):
    with pytest.raises(LexganError, match="no topic 'misspelt'"):
        run_retraining(settings.model_copy(update={"input_topic": "misspelt"}))
    with run_api(settings) as send_request:
        wait_until(lambda: "lexgan_retraining_failed 1" in send_request("/metrics")[1], "the failure metric")


def test_prepare_creates_missing_topics_and_keeps_the_live_model(
    settings, alternative_model_directory, run_lexgan
):
    promote_model(settings, str(alternative_model_directory), force=True)
    topic = f"{settings.group}.new"
    settings = settings.model_copy(update={"feedback_topic": topic})

    outputs = [run_lexgan(settings, "prepare").stdout for _ in range(2)]

    assert outputs == [f"Created {topic}\n", "All topics already exist\n"]
    assert len(get_version_history(settings)) == 2
    with open_admin_client(settings) as admin_client:
        topic_config = admin_client.describe_configs([ConfigResource("topic", topic, ["cleanup.policy"])])
    assert "compact" in str(topic_config)
