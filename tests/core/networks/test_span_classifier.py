import torch
from hypothesis import given
from hypothesis import strategies as st

from lexgan.networks.layers import Embedding, PretrainedVectors
from lexgan.networks.span_classifier import SpanClassifier

CLASSIFIER = SpanClassifier(Embedding(PretrainedVectors(torch.eye(4)), 0), task_count=1, max_length=64)


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=64))
def test_best_span_at_each_end_equals_an_exhaustive_search(scores):
    expected = [max(sum(scores[start:end]) for start in range(end + 1)) for end in range(1, len(scores) + 1)]
    assert CLASSIFIER.maximize_spans_by_end(torch.tensor([[scores]]).float()).flatten().tolist() == expected


def test_a_non_rumor_before_or_after_a_rumor_does_not_hide_it(trained_model):
    rumor = "w3 w4 allegedly w5 w6"
    non_rumor = "w7 lovely w8 thanks w9 cheers w10"
    texts = [rumor, f"{rumor} {non_rumor}", f"{non_rumor} {rumor}", non_rumor]
    ids = torch.as_tensor(trained_model.tokenizer.encode(texts).to_padded())
    scores = trained_model.networks.d_classify.compute_rumor_logit(ids).sigmoid()
    assert (scores > trained_model.thresholds.rumor).tolist() == [True, True, True, False]
