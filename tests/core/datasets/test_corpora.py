import pytest

from lexgan.datasets import Example, read_examples
from lexgan.datasets.corpora import (
    BREAKING_NEWS_TASK,
    MISINFORMATION_TASK,
    RowGroup,
    compute_sampling_weights,
    group_labelled_examples,
)


def test_corpus_column_is_read(tmp_path):
    path = tmp_path / "posts.csv"
    path.write_text("text,label,corpus\none post,1,health\ntwo posts,0,\n")
    assert [example.corpus for example in read_examples(path)] == ["health", None]


def test_only_a_corpus_with_two_large_events_is_breaking_news():
    examples = [Example("text", corpus="two events", event=f"e{index % 2}") for index in range(20)]
    examples += [Example("text", corpus="one event", event="e0")] * 20 + [Example("text", corpus="none")]
    tasks = {group.name: group.task for group in group_labelled_examples(examples, [0] * len(examples))}
    assert tasks == {
        "two events": BREAKING_NEWS_TASK,
        "one event": MISINFORMATION_TASK,
        "none": MISINFORMATION_TASK,
    }


def test_each_class_of_each_corpus_has_the_same_weight_unless_it_is_tiny():
    row_counts = {("large", 0): 9000, ("large", 1): 300, ("small", 0): 200, ("small", 1): 20}
    groups = [
        RowGroup(corpus, MISINFORMATION_TASK, label)
        for (corpus, label), count in row_counts.items()
        for _ in range(count)
    ]
    totals = dict.fromkeys(row_counts, 0)
    for group, weight in zip(groups, compute_sampling_weights(groups), strict=True):
        totals[group.name, group.label] += weight
    assert list(totals.values()) == pytest.approx([10 / 31, 10 / 31, 10 / 31, 1 / 31])
