import dataclasses
import random
import subprocess
import sys
from itertools import batched

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lexgan import Moderator
from lexgan.datasets import read_examples
from lexgan.feeds.post import Post, Source
from lexgan.model.thresholds import Thresholds

RUMOR = "BREAKING: police confirm gunman holding at least 10 hostages, reports say"
UNSEEN_RUMOR = "Dam reportedly bursts near Tolvik, 40 feared drowned, officials say"
BENIGN_POST = "Lovely walk in the park with the kids this morning"


@pytest.fixture(scope="module")
def moderator():
    return Moderator.load()


@pytest.fixture(scope="module")
def always_flagging_moderator(moderator):
    return Moderator(dataclasses.replace(moderator.model, thresholds=Thresholds(rumor=-1, anomaly=2)))


def assert_verdicts_equivalent(actual_verdicts, expected_verdicts):
    def get_discrete_fields(verdict):
        return verdict.decision, verdict.story, [(token.start, token.end) for token in verdict.tokens]

    def get_scores(verdict):
        token_scores = (score for token in verdict.tokens for score in (token.evidence, token.suspicion))
        return [verdict.rumor_score, verdict.anomaly_score, *token_scores]

    for actual, expected in zip(actual_verdicts, expected_verdicts, strict=True):
        assert get_discrete_fields(actual) == get_discrete_fields(expected)
        assert get_scores(actual) == pytest.approx(get_scores(expected), abs=1e-3)


def test_rumor_is_flagged_benign_post_passes_and_non_latin_post_is_anomalous(moderator):
    rumor, benign, non_latin = moderator.moderate(
        [RUMOR, BENIGN_POST, "صباح الخير يا أصدقائي كيف حالكم اليوم"]
    )
    assert (rumor.decision, benign.decision, non_latin.decision) == ("flagged", "passed", "anomalous")
    assert (benign.tokens, non_latin.tokens, non_latin.rumor_score) == ((), (), None)
    evidence = [token.evidence for token in rumor.tokens]
    assert evidence == sorted(evidence, reverse=True)
    assert evidence[0] > 0


@pytest.mark.parametrize("text", ["今天天气很好我们去公园玩吧", "ዛሬ አየሩ በጣም ጥሩ ነው", "วันนี้อากาศดีมากไปเดินเล่นกัน"])
def test_out_of_vocabulary_script_is_anomalous(moderator, text):
    assert moderator.moderate([text])[0].decision == "anomalous"


def test_verdict_copies_post_fields_and_string_input_gets_its_index_as_id(moderator):
    post = Post("a", BENIGN_POST, {"author": "x"}, Source("posts", 1, 2))
    post_verdict, string_verdict = moderator.moderate([post, BENIGN_POST])
    assert (post_verdict.id, post_verdict.fields, post_verdict.source) == ("a", post.fields, post.source)
    assert string_verdict.id == "1"
    assert moderator.moderate([]) == []


def test_invalid_input_type_raises_type_error(moderator):
    with pytest.raises(TypeError, match="list"):
        moderator.moderate(BENIGN_POST)
    with pytest.raises(TypeError, match="post 1 is a dict"):
        moderator.moderate([BENIGN_POST, {"text": BENIGN_POST}])


@pytest.mark.parametrize("text", [UNSEEN_RUMOR, "They say the man in the cafe wants a flag #SydneySiege"])
def test_evidence_equals_the_logit_drop_when_the_word_is_deleted(always_flagging_moderator, text):
    (verdict,) = always_flagging_moderator.moderate([text])
    for token in verdict.tokens:
        (edited_verdict,) = always_flagging_moderator.moderate([f"{text[: token.start]} {text[token.end :]}"])
        logit_drop = torch.tensor([edited_verdict.rumor_score, verdict.rumor_score]).logit().diff().item()
        assert token.evidence == pytest.approx(logit_drop, abs=0.02)


def test_rumor_is_flagged_despite_typos_or_an_added_benign_sentence(moderator):
    text_with_typos = "Dam reportdely bursts near Tolvik, 40 faered drowned, oficials say"
    texts = [
        UNSEEN_RUMOR,
        text_with_typos,
        f"{BENIGN_POST}! {UNSEEN_RUMOR}",
        f"{UNSEEN_RUMOR}. {BENIGN_POST}",
    ]
    assert {verdict.decision for verdict in moderator.moderate(texts)} == {"flagged"}


def test_rumor_at_the_end_of_a_long_post_is_flagged(moderator):
    text = f"{BENIGN_POST}. " * 450 + f"{RUMOR}. " * 4
    (verdict,) = moderator.moderate([text])
    assert verdict.decision == "flagged"
    assert verdict.tokens[0].start > len(text) - 500


@pytest.mark.parametrize(
    "fragment", ["a", "!", "@", "1,", "\u0301", "\u200d", "🇫🇷", "ﷺ", " ", "a ", "\ud83d"]
)
def test_long_repetition_of_one_fragment_gets_a_verdict(always_flagging_moderator, fragment):
    assert always_flagging_moderator.moderate([fragment * 25_000])[0].decision == "flagged"


WORD_STRATEGY = st.text(st.characters(), max_size=200) | st.sampled_from(RUMOR.split())


@settings(max_examples=60)
@given(st.lists(WORD_STRATEGY, max_size=12).map(" ".join))
def test_token_offsets_slice_the_token_from_any_unicode_text(always_flagging_moderator, text):
    (verdict,) = always_flagging_moderator.moderate([text])
    assert all(token.text and text[token.start : token.end] == token.text for token in verdict.tokens)


def test_verdict_is_independent_of_batch_size_and_order(always_flagging_moderator):
    rng = random.Random(0)
    words = f"{RUMOR} {BENIGN_POST}".split()
    texts = [" ".join(rng.choices(words, k=rng.choice([0, 1, 5, 20, 90]))) for _ in range(150)]
    texts += [f"{RUMOR} " * 20, "police " * 30]
    unbatched_verdicts = [always_flagging_moderator.moderate([text])[0] for text in texts]
    assert_verdicts_equivalent(always_flagging_moderator.moderate(texts), unbatched_verdicts)
    assert_verdicts_equivalent(always_flagging_moderator.moderate(texts[::-1])[::-1], unbatched_verdicts)


def test_batch_dependent_error_does_not_move_a_post_across_the_threshold(moderator):
    rumor_score = moderator.score([RUMOR])[0].rumor
    boundary_moderator = Moderator(
        dataclasses.replace(moderator.model, thresholds=Thresholds(rumor_score, 0.5))
    )
    score_sequences = boundary_moderator._session.score_sequences
    logit_error = 2e-5 / (rumor_score * (1 - rumor_score))

    def score_with_batch_error(sequences):
        rumor_logits, anomaly_scores = score_sequences(sequences)
        return rumor_logits + (logit_error if len(sequences) > 1 else 0), anomaly_scores

    boundary_moderator._session.score_sequences = score_with_batch_error
    assert boundary_moderator.moderate([RUMOR, BENIGN_POST])[0].decision == "passed"


def test_moderation_does_not_import_torch():
    program = (
        f"import sys, lexgan; lexgan.Moderator.load().moderate([{RUMOR!r}]); exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_pheme_verdicts_are_independent_of_batch_size(moderator, find_dataset):
    texts = [example.text for example in read_examples(find_dataset("pheme.jsonl"))]
    small_batch_verdicts = [
        verdict for batch in batched(texts, 37, strict=False) for verdict in moderator.moderate(batch)
    ]
    assert_verdicts_equivalent(moderator.moderate(texts), small_batch_verdicts)
