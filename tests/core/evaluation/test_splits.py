import pytest

from lexgan.datasets import Example
from lexgan.errors import LexganError
from lexgan.evaluation.splits import create_folds


@pytest.mark.parametrize(("protocol", "expect_leakage"), [("grouped", False), ("random", True)])
def test_only_the_grouped_protocol_keeps_near_duplicates_together(protocol, expect_leakage):
    stories = [" ".join(f"s{story}w{word}" for word in range(8)) for story in range(50)]
    examples = [Example(f"{story} {suffix}") for story in stories for suffix in ("wow", "!", "http://a")]
    labels = [index // 3 % 2 for index in range(len(examples))]
    (fold,) = create_folds(protocol, examples, labels, seed=1)
    leaked_stories = set(fold.train_indices // 3) & set(fold.test_indices // 3)
    assert bool(leaked_stories) == expect_leakage


def test_event_protocol_requires_events():
    with pytest.raises(LexganError, match=r"event column.*found 0 events, and 2 examples without one"):
        create_folds("event", [Example("a"), Example("b")], [0, 1], seed=0)
