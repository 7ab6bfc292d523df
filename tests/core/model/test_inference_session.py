"""Compares both backends with the torch networks. Without a GPU, the GPU backend runs on the CPU."""

import sys
from copy import deepcopy
from itertools import accumulate

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lexgan.errors import ModelError
from lexgan.model import torch_backend
from lexgan.model.artifact import Model
from lexgan.model.export import export_networks
from lexgan.model.inference_session import InferenceSession, WordRanges
from lexgan.model.torch_backend import get_gpu_device
from lexgan.text.ragged_array import RaggedArray
from lexgan.training.job import prepare_job
from lexgan.training.recipes import PAPER_RECIPE

WORD = st.lists(st.integers(1, 40), min_size=1, max_size=4)  # piece ids
POSTS = st.lists(st.lists(WORD, max_size=16), min_size=1, max_size=4)
TOLERANCE = 2e-5


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def device(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "gpu" and not torch.cuda.is_available():
            patch.setattr(torch_backend, "get_gpu_device", lambda: torch.device("cpu"))
        yield request.param


@pytest.fixture(scope="module", params=["stored starter", "re-exported starter", "paper recipe", "format 1"])
def networks_and_session(request, device, training_data, word_vectors, format_1_networks):
    starter_model = Model.load()
    networks = deepcopy(format_1_networks) if request.param == "format 1" else starter_model.networks
    if request.param == "paper recipe":
        networks = prepare_job(PAPER_RECIPE, training_data, word_vectors, 0).create_context().networks.eval()
        networks.d_classify.embedding.shift.data[1:] += 0.5
    is_stored = request.param == "stored starter"
    exported_networks = starter_model.exported_networks if is_stored else export_networks(networks)
    return networks.requires_grad_(False), InferenceSession(exported_networks, device)


def encode_posts(posts):
    piece_ids = [piece_id for post in posts for word in post for piece_id in word]
    lengths = [sum(map(len, post)) for post in posts]
    return RaggedArray.from_lengths(np.array(piece_ids, np.int64), np.array(lengths))


def run_network(network, post):
    return network(torch.as_tensor(encode_posts([post]).to_padded()))[0]


@settings(max_examples=30)
@given(POSTS)
def test_scores_match_the_torch_networks(networks_and_session, posts):
    networks, session = networks_and_session
    expected_logits = [run_network(networks.d_classify.compute_rumor_logit, post).item() for post in posts]
    expected_anomaly_scores = [run_network(networks.gate, post).item() for post in posts]
    rumor_logits, anomaly_scores = session.score_sequences(encode_posts(posts))
    assert rumor_logits == pytest.approx(expected_logits, abs=TOLERANCE)
    assert anomaly_scores == pytest.approx(expected_anomaly_scores, abs=TOLERANCE)


@settings(max_examples=30)
@given(POSTS.filter(all))
def test_explanations_match_rescoring_without_each_word_and_d_explain(networks_and_session, posts):
    networks, session = networks_and_session
    compute_rumor_logit = networks.d_classify.compute_rumor_logit
    word_ranges = []
    expected_logit_drops = []
    expected_suspicions = []
    for row_index, post in enumerate(posts):
        original_logit = run_network(compute_rumor_logit, post)
        piece_suspicions = run_network(networks.d_explain, post).sigmoid()
        for word_index, end_index in enumerate(accumulate(map(len, post))):
            start_index = end_index - len(post[word_index])
            shortened_logit = run_network(compute_rumor_logit, post[:word_index] + post[word_index + 1 :])
            word_ranges.append((row_index, start_index, end_index))
            expected_logit_drops.append((original_logit - shortened_logit).item())
            expected_suspicions.append(piece_suspicions[start_index:end_index].max().item())
    words = WordRanges(*np.array(word_ranges).T.copy())

    # A tensor that is not created on the inputs' device raises an error here, as it would on a GPU.
    with torch.device("meta"):
        logit_drops, suspicions = session.explain_words(encode_posts(posts), words)

    assert logit_drops == pytest.approx(expected_logit_drops, abs=TOLERANCE)
    assert suspicions == pytest.approx(expected_suspicions, abs=TOLERANCE)


def test_tensor_with_the_wrong_shape_is_rejected(device):
    exported_networks = Model.load().exported_networks
    tensor_name = "d_classify.first.filters.bias"
    tensors = {**exported_networks.tensors, tensor_name: exported_networks.tensors[tensor_name][1:]}
    with pytest.raises(ModelError, match="can't be loaded"):
        InferenceSession(exported_networks._replace(tensors=tensors), device)


def test_missing_gpu_raises_instead_of_falling_back_to_the_cpu(monkeypatch):
    def fail_initialization():
        raise RuntimeError("The NVIDIA driver on your system is too old\nsecond line")

    monkeypatch.setattr(torch.cuda, "init", fail_initialization)
    # The module-scoped `device` fixture may still have this function patched.
    monkeypatch.setattr(torch_backend, "get_gpu_device", get_gpu_device)
    with pytest.raises(ModelError, match=r"no GPU.*too old$"):
        InferenceSession(Model.load().exported_networks, "gpu")


def test_gpu_without_torch_names_the_extra_to_install(monkeypatch):
    monkeypatch.delattr("lexgan.model.torch_backend")
    monkeypatch.delitem(sys.modules, "lexgan.model.torch_backend")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModelError, match=r"needs torch.*`train` extra"):
        InferenceSession(Model.load().exported_networks, "gpu")


def test_unknown_device_error_lists_the_valid_devices():
    with pytest.raises(ValueError, match="'cpu' or 'gpu', not 'cuda'"):
        InferenceSession(Model.load().exported_networks, "cuda")
