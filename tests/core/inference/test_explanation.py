import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit

from lexgan import Moderator
from lexgan.model.artifact import Model
from lexgan.model.thresholds import Thresholds
from lexgan.training.story_memory_builder import NO_EVENT, build_story_memory

CONTENT_WORDS = ["police", "#Tolvik", "don't", "1,000", "hostages", "café", "dam", "the"]
OTHER_WORDS = [*":.-?#…😱", "&amp;", "@alice", "https://t.co/x", "bit.ly/3x", "RT"]


@pytest.fixture(scope="module")
def moderator():
    """A moderator that flags every post, with a story memory that applies to every post."""
    model = Model.load()
    texts = ["police hostages #Tolvik 1,000 :", "the café dam don't ."]
    words = model.tokenizer.hash_words(model.tokenizer.encode(texts))
    memory = build_story_memory(words, np.array([1, 0]), np.full(2, NO_EVENT), words[np.arange(0)])
    return Moderator(replace(model, thresholds=Thresholds(rumor=-1, anomaly=2), memory=memory))


@pytest.fixture(scope="module")
def verdicts(moderator):
    rng = random.Random(0)
    word_lists = [rng.choices(CONTENT_WORDS + OTHER_WORDS, k=rng.randrange(20)) for _ in range(100)]
    return moderator.moderate([" " + "  ".join([*words, "dam"]) for words in word_lists])


def test_symbols_links_and_mentions_are_not_reported_beside_words(verdicts):
    assert all(verdict.tokens for verdict in verdicts)
    assert {token.text for verdict in verdicts for token in verdict.tokens} <= set(CONTENT_WORDS)


@pytest.mark.parametrize("word", OTHER_WORDS)
def test_post_without_content_words_reports_what_it_has(moderator, word):
    (verdict,) = moderator.moderate([word])
    assert [token.text for token in verdict.tokens] == [word]


def test_evidence_includes_the_story_memory(moderator, verdicts):
    pairs = [(verdict, token) for verdict in verdicts for token in verdict.tokens]
    edited_texts = [verdict.text[: token.start] + verdict.text[token.end :] for verdict, token in pairs]
    edited_scores = np.array([score.rumor for score in moderator.score(edited_texts)])
    original_scores = np.array([verdict.rumor_score for verdict, _ in pairs])
    evidence = np.array([token.evidence for _, token in pairs])
    # The scores are rounded, so the logits of extreme ones are imprecise.
    is_precise = np.maximum(abs(original_scores - 0.5), abs(edited_scores - 0.5)) < 0.499
    logit_drops = logit(original_scores[is_precise]) - logit(edited_scores[is_precise])
    assert is_precise.sum() > 20
    assert evidence[is_precise] == pytest.approx(logit_drops, abs=0.02)
