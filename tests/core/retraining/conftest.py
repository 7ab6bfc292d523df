"""Invented posts and reviews. The starter model flags the news posts, and passes the everyday ones."""

from dataclasses import replace

import numpy as np
import pytest

from lexgan.model.artifact import Model
from lexgan.retraining.feedback_dataset import LabelledStory
from lexgan.training.story_memory_builder import assign_event_ids, build_story_memory


@pytest.fixture(scope="session")
def live_model():
    return Model.load()


@pytest.fixture
def news_texts():
    return [f"Dam reportedly bursts, {number} feared drowned, officials say" for number in range(300)]


@pytest.fixture
def everyday_texts():
    return [f"Lovely walk in the park with my {number} friends" for number in range(300)]


@pytest.fixture
def correct_reviews(news_texts, everyday_texts):
    rumor_reviews = [LabelledStory(text, True, "ann") for text in news_texts[:60]]
    non_rumor_reviews = [LabelledStory(text, False, "ann") for text in everyday_texts[:60]]
    return rumor_reviews + non_rumor_reviews


@pytest.fixture
def traffic_texts(news_texts, everyday_texts):
    """20 news posts and 200 everyday posts, none of them in `correct_reviews`."""
    return news_texts[280:] + everyday_texts[100:]


@pytest.fixture
def memorize_texts(live_model):
    """A function that returns the starter model with a story memory of texts and their labels."""

    def memorize_texts(texts, labels):
        words = live_model.tokenizer.hash_words(live_model.tokenizer.encode(texts))
        event_ids = assign_event_ids([None] * len(texts))
        memory = build_story_memory(words, np.array(labels, np.int64), event_ids, words[np.arange(0)])
        return replace(live_model, memory=memory)

    return memorize_texts
