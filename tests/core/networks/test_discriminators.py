import torch


def test_monotone_rumor_logit_increases_with_every_feature(format_1_networks):
    classifier = format_1_networks.d_classify
    features = torch.rand(64, 64, generator=torch.Generator().manual_seed(0))
    original_logits = classifier.reduce_to_rumor_logit(classifier.dense(features))
    increased_logits = classifier.reduce_to_rumor_logit(classifier.dense(features + torch.eye(64)))
    assert (increased_logits > original_logits).all()
