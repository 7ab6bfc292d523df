import dataclasses
import json
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from lexgan import Claim, Lesson, Moderator
from lexgan.datasets import read_examples
from lexgan.model.artifact import Model
from lexgan.model.thresholds import Thresholds
from lexgan_workers.commands.demo import SAMPLE_POSTS_PATH

HOAX = "my cousin heard the Tolvik bakery puts sawdust in the birthday cakes lol"
HOAX_PARAPHRASE = "so the Tolvik bakery puts sawdust in its birthday cakes, my cousin says lol"
NEWS = "Dam reportedly bursts near Tolvik, 40 feared drowned, officials say"
STARTER_MODEL = Model.load()
CLAIM = Claim(
    "c1", "Tap water in Orlen has been contaminated with arsenic.", None, "https://f.example/1", "False"
)
CLAIM_PARAPHRASE = "omg the tap water in Orlen is full of arsenic lol"
CASES = list(map(json.loads, (Path(__file__).parent / "matching_cases.jsonl").read_text().splitlines()))


@pytest.fixture
def moderator():
    return Moderator(STARTER_MODEL)


def get_decisions(moderator, *texts):
    return [verdict.decision for verdict in moderator.moderate(texts)]


def read_sample_texts():
    return [example.text for example in read_examples(SAMPLE_POSTS_PATH)]


def test_paraphrase_of_a_rumor_lesson_is_flagged_with_the_matching_words(moderator):
    assert get_decisions(moderator, HOAX, HOAX_PARAPHRASE) == ["passed", "passed"]
    moderator.remember([Lesson("post 7", HOAX, rumor=True)])
    (verdict,) = moderator.moderate([HOAX_PARAPHRASE])
    assert (verdict.decision, verdict.feedback.lesson) == ("flagged", "post 7")
    assert verdict.rumor_score > STARTER_MODEL.thresholds.rumor
    matching_words = [HOAX_PARAPHRASE[word.start : word.end] for word in verdict.feedback.words]
    assert {"Tolvik", "sawdust"} <= set(matching_words)
    assert verdict.reason == "review"
    assert not {"says", "the"} & set(matching_words)


def test_non_rumor_lesson_passes_its_story_until_it_is_removed(moderator):
    moderator.remember([Lesson("1", NEWS, rumor=False)])
    assert get_decisions(moderator, NEWS, f"RT @a: {NEWS}", NEWS.replace("40", "45")) == [
        "passed",
        "passed",
        "flagged",
    ]
    moderator.remember([])
    assert get_decisions(moderator, NEWS) == ["flagged"]


def test_last_lesson_with_the_story_key_takes_precedence_over_similar_lessons(moderator):
    similar_lessons = [Lesson(str(index), f"{NEWS} {index}", rumor=True) for index in range(60)]
    story_lessons = [Lesson("old", NEWS, rumor=True), Lesson("new", f"RT @a: {NEWS}", rumor=False)]
    moderator.remember([*story_lessons, *similar_lessons])
    (verdict,) = moderator.moderate([NEWS])
    assert (verdict.decision, verdict.feedback.lesson) == ("passed", "new")


def test_verdicts_on_unrelated_posts_are_byte_identical(moderator):
    texts = [*read_sample_texts(), "", "🙂"]
    expected_json = msgspec.json.encode(moderator.moderate(texts))
    moderator.remember([Lesson("1", HOAX, rumor=True), Lesson("2", " ", rumor=False)])
    assert msgspec.json.encode(moderator.moderate(texts)) == expected_json


def test_lesson_applies_with_a_high_threshold_and_no_story_memory():
    moderator = Moderator(dataclasses.replace(STARTER_MODEL, thresholds=Thresholds(0.999, 0.5), memory=None))
    moderator.remember([Lesson("1", HOAX, rumor=True)])
    assert get_decisions(moderator, HOAX_PARAPHRASE, NEWS) == ["flagged", "passed"]


def test_paraphrase_matches_when_all_of_its_words_are_common(moderator):
    rng = random.Random(0)
    words = sorted({*f"{HOAX} {NEWS}".split()})
    random_lessons = [Lesson("", " ".join(rng.sample(words, 8)), rumor=False) for _ in range(500)]
    moderator.remember([*random_lessons, Lesson("1", HOAX, rumor=True)])
    assert get_decisions(moderator, f"wow {HOAX}") == ["flagged"]


def test_overrides_are_independent_of_the_batch(moderator):
    texts = read_sample_texts()[:60]
    moderator.remember(
        [Lesson(str(index), f"{text} indeed", rumor=index % 2 == 0) for index, text in enumerate(texts[:30])]
    )
    batched_results = [(verdict.decision, verdict.feedback) for verdict in moderator.moderate(texts)]
    unbatched_results = [
        (verdict.decision, verdict.feedback) for text in texts for verdict in moderator.moderate([text])
    ]
    assert batched_results == unbatched_results
    assert sum(feedback is not None for _, feedback in batched_results) > 5
    assert moderator.moderate([]) == []


def test_story_matches_when_hundreds_of_lessons_repeat_it(moderator):
    moderator.remember([Lesson(str(index), f"{HOAX} {index}", rumor=True) for index in range(300)])
    assert get_decisions(moderator, HOAX, HOAX_PARAPHRASE) == ["flagged", "flagged"]


def test_lesson_with_too_few_words_matches_only_its_reposts(moderator):
    texts = ["🙂", "@bob http://t.co/a", "wow nice"]
    moderator.remember([Lesson(text, text, rumor=True) for text in texts])
    assert set(get_decisions(moderator, *texts, "RT @a: Wow, nice!")) == {"flagged"}
    assert set(get_decisions(moderator, "😀", "@ann thanks http://t.co/z", "wow nice one")) == {"passed"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: next(iter(case.values()))[:30])
def test_matching_case(moderator, case):
    if "dismissed" in case:
        moderator = Moderator(replace(STARTER_MODEL, thresholds=Thresholds(rumor=0, anomaly=1)))
    expected_verdicts = moderator.moderate(case["does_not_match"])
    if "claim" in case:
        moderator.set_claims([Claim("1", case["claim"])])
        expected_outcome = ("flagged", "claim")
    elif "confirmed" in case:
        moderator.remember([Lesson("1", case["confirmed"], rumor=True)])
        expected_outcome = ("flagged", "review")
    else:
        assert get_decisions(moderator, *case["matches"], *case["does_not_match"]) == ["flagged"] * 2
        moderator.remember([Lesson("1", case["dismissed"], rumor=False)])
        expected_outcome = ("passed", None)

    outcomes = [(verdict.decision, verdict.reason) for verdict in moderator.moderate(case["matches"])]
    assert outcomes == [expected_outcome] * len(case["matches"])
    assert moderator.moderate(case["does_not_match"]) == expected_verdicts


def test_verdict_cites_the_claim_until_it_is_removed(moderator):
    (original_verdict,) = moderator.moderate([CLAIM_PARAPHRASE])
    assert (original_verdict.decision, original_verdict.reason) == ("passed", None)
    moderator.set_claims([Claim("c0", HOAX), CLAIM])

    (verdict,) = moderator.moderate([CLAIM_PARAPHRASE])

    assert (verdict.decision, verdict.reason) == ("flagged", "claim")
    assert verdict.rumor_score > STARTER_MODEL.thresholds.rumor
    claim = verdict.claim
    assert (claim.id, claim.text, claim.url, claim.rating) == (CLAIM.id, CLAIM.text, CLAIM.url, CLAIM.rating)
    assert 0.5 < claim.score <= 1
    assert [verdict.text[word.start : word.end] for word in claim.words] == [
        "tap",
        "water",
        "Orlen",
        "arsenic",
    ]
    moderator.set_claims([Claim("c0", HOAX)])
    assert moderator.moderate([CLAIM_PARAPHRASE]) == [original_verdict]


def test_post_that_the_classifier_flags_keeps_its_score_and_tokens(moderator):
    (original_verdict,) = moderator.moderate([NEWS])
    assert original_verdict.reason == "classifier"
    moderator.set_claims([Claim("1", "A dam near Tolvik burst and 40 people drowned.")])
    (verdict,) = moderator.moderate([NEWS])
    assert verdict.claim.id == "1"
    assert verdict == msgspec.structs.replace(original_verdict, reason="claim", claim=verdict.claim)


@pytest.mark.parametrize(
    "text", ["La represa de Tolvik se rompió y el gobierno lo oculta", "政府は決壊を隠している"]
)
def test_anomalous_post_is_flagged_without_a_rumor_score_if_it_matches(moderator, text):
    assert get_decisions(moderator, text) == ["anomalous"]
    moderator.set_claims([Claim("1", text)])
    (verdict,) = moderator.moderate([f"RT @a: {text}!!"])
    assert (verdict.decision, verdict.reason, verdict.rumor_score) == ("flagged", "claim", None)
    moderator.remember([Lesson("1", text, rumor=False)])
    assert get_decisions(moderator, text) == ["anomalous"]


def test_true_claim_flags_nothing_and_takes_precedence_only_if_it_matches_better(moderator):
    true_claim = Claim(
        "true", "Tap water in Orlen has been treated with fluoride since March.", rating="True"
    )
    true_copy = Claim("copy", CLAIM.text, rating="True")
    moderator.set_claims([CLAIM, true_claim, true_copy])
    verdicts = moderator.moderate([f"fyi {true_claim.text}", CLAIM.text, CLAIM_PARAPHRASE])
    assert [verdict.claim and verdict.claim.id for verdict in verdicts] == [None, "c1", "c1"]


def test_dismissal_clears_a_claim_on_its_story_only(moderator):
    moderator.set_claims([CLAIM])
    moderator.remember([Lesson("7", CLAIM_PARAPHRASE, rumor=False)])
    repost, other = moderator.moderate([f"RT @a: {CLAIM_PARAPHRASE}", CLAIM.text])
    assert (repost.decision, repost.reason, repost.claim, repost.feedback.lesson) == (
        "passed",
        None,
        None,
        "7",
    )
    assert other.claim.id == CLAIM.id


def test_claim_is_cited_beside_many_confirmations_of_it(moderator):
    moderator.set_claims([CLAIM])
    moderator.remember([Lesson(str(index), f"{CLAIM_PARAPHRASE} {index}", rumor=True) for index in range(50)])
    verdicts = moderator.moderate([CLAIM_PARAPHRASE, f"{CLAIM_PARAPHRASE} 7"])
    assert [(verdict.reason, verdict.claim.id) for verdict in verdicts] == [("claim", "c1"), ("review", "c1")]


def test_claim_is_found_at_the_end_of_a_long_post(moderator):
    moderator.set_claims([CLAIM])
    filler = "We walked to the market, bought apples and talked about football all afternoon. " * 200
    without_claim, with_claim = moderator.moderate([filler, filler + CLAIM.text])
    assert (without_claim.claim, with_claim.claim.id) == (None, "c1")


def test_citation_is_the_same_with_another_model(moderator, trained_model):
    other_moderator = Moderator(trained_model)
    moderator.set_claims([CLAIM])
    other_moderator.set_claims([CLAIM])
    (verdict,) = moderator.moderate([CLAIM_PARAPHRASE])
    assert other_moderator.moderate([CLAIM_PARAPHRASE])[0].claim == verdict.claim is not None


def test_concurrent_updates_of_claims_and_lessons_are_both_kept(moderator):
    with ThreadPoolExecutor(2) as executor:
        for index in range(5):
            name = str(index)
            claim_update = executor.submit(moderator.set_claims, [Claim(name, CLAIM.text)])
            lesson_update = executor.submit(moderator.remember, [Lesson(name, HOAX, rumor=True)])
            claim_update.result()
            lesson_update.result()
            claim_verdict, lesson_verdict = moderator.moderate([CLAIM_PARAPHRASE, HOAX_PARAPHRASE])
            assert (claim_verdict.claim.id, lesson_verdict.feedback.lesson) == (name, name)


def test_post_that_is_closer_to_a_dismissal_is_not_flagged_by_a_confirmation(moderator):
    dismissed_text = "my cousin heard the Tolvik bakery puts carrots in the birthday cakes lol"
    texts = [f"ha {dismissed_text}", f"ha {HOAX}"]
    moderator.remember([Lesson("1", HOAX, rumor=True)])
    assert get_decisions(moderator, *texts) == ["flagged", "flagged"]
    moderator.remember([Lesson("1", HOAX, rumor=True), Lesson("2", dismissed_text, rumor=False)])
    assert get_decisions(moderator, *texts) == ["passed", "flagged"]
