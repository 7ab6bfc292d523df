from dataclasses import replace

import msgspec
import pytest

from lexgan import Moderator
from lexgan.feeds.post import Post
from lexgan.model.thresholds import Thresholds
from lexgan.retraining.backtest import compare_models
from lexgan.retraining.feedback_dataset import is_held_out
from lexgan.text.story_key import compute_story_key


@pytest.fixture
def held_out_texts(news_texts):
    return [text for text in news_texts if is_held_out(compute_story_key(text))]


def test_disagreements_are_counted_and_encoded_under_the_public_json_keys(
    live_model, held_out_texts, everyday_texts
):
    first = Moderator(live_model)
    second = Moderator(replace(live_model, thresholds=Thresholds(rumor=1, anomaly=0.5)))
    posts = [Post(str(index), text) for index, text in enumerate(held_out_texts[:3] + everyday_texts[:2])]
    labels_by_story = {compute_story_key(held_out_texts[0]): "rumor"}
    report = msgspec.to_builtins(compare_models(first, second, [posts], labels_by_story))
    assert list(report) == ["models", "posts", "disagreements", "decisions", "judged_right", "widest"]
    assert report["posts"] == 5
    assert report["disagreements"] == len(report["widest"]) == 3
    assert report["decisions"]["flagged"] == {"flagged": 0, "anomalous": 0, "passed": 3}
    assert report["judged_right"] == (1, 0)


def test_only_stories_that_neither_model_was_trained_on_count_as_correct(
    live_model, news_texts, held_out_texts, everyday_texts, memorize_texts
):
    never_flagging = Moderator(replace(live_model, thresholds=Thresholds(rumor=1, anomaly=1)))
    memorizing_model = memorize_texts(held_out_texts[:5] + everyday_texts[:5], [1] * 5 + [0] * 5)
    always_flagging = Moderator(replace(memorizing_model, thresholds=Thresholds(rumor=0, anomaly=1)))
    posts = [Post(str(index), text) for index, text in enumerate(news_texts)]
    labels_by_story = {compute_story_key(text): "rumor" for text in news_texts}
    result = compare_models(never_flagging, always_flagging, [posts], labels_by_story)
    assert result.disagreement_count == len(news_texts)
    assert result.exclusively_correct_counts == (0, len(held_out_texts) - 5)
