"""Measures how well D_explain detects edits, and whether adversarial training makes them harder to detect."""

from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn

from benchmarks.harness.experiments import MetricTable
from benchmarks.papers.ablations import GeneratorOnlyPhase, RandomSwapGenerators, train_networks
from lexgan.evaluation.metrics import compute_macro_f1
from lexgan.networks.generators import Generators
from lexgan.text.special_pieces import PAD_ID
from lexgan.training.phase import TrainingContext

EDIT_FRACTION = 0.1  # the fraction of a post's pieces that an edit replaces
EDITS_PER_SEQUENCE = 5
EDITOR_NAMES = (
    "Random swaps",
    "Random swaps, by word frequency",
    "Trained generators",
    "The same, two more epochs",
)
DETECTION_COLUMNS = (
    "Caught by LEX-GAN's D_explain",
    "Its macro-F1",
    "Caught by the ablation's D_explain",
    "The ablation's macro-F1",
)
GENERATOR_ONLY_PHASE = partial(
    GeneratorOnlyPhase,
    name="generators only",
    epochs=2,
    warmup_epochs=1,
    train_classifier=False,
    generator_learning_rate=2e-3,
)


def measure_edit_detection(
    d_explain: nn.Module, generators: Generators, ids: Tensor, replacement_rate: float
) -> tuple[float, float]:
    """Return the recall of `d_explain` on replaced positions, and its macro-F1 over all positions.

    `generators` edit each row of `ids` `[batch, length]` `EDITS_PER_SEQUENCE` times.
    """
    piece_mask = ids != PAD_ID
    edits = [generators.edit_sequences(ids, replacement_rate) for _ in range(EDITS_PER_SEQUENCE)]
    with torch.no_grad():
        is_detected = torch.cat([d_explain(edited_ids)[piece_mask] > 0 for edited_ids, _ in edits])
    is_replaced = torch.cat([replaced_mask[piece_mask] for _, replaced_mask in edits])
    recall = is_detected[is_replaced].float().mean().item()
    return recall, compute_macro_f1(is_replaced, is_detected)


def compare_editors(lex_gan: TrainingContext, ablation_d_explain: nn.Module, ids: Tensor) -> MetricTable:
    """Measure how well two frozen discriminators detect each editor's edits of `ids` `[batch, length]`.

    They are the D_explain of `lex_gan`, and `ablation_d_explain`, which was trained only on random swaps.
    """
    metrics = {}
    for editor_name, editor in zip(EDITOR_NAMES, _build_editors(lex_gan), strict=True):
        lex_gan_metrics = measure_edit_detection(lex_gan.networks.d_explain, editor, ids, EDIT_FRACTION)
        ablation_metrics = measure_edit_detection(ablation_d_explain, editor, ids, EDIT_FRACTION)
        metrics[editor_name] = dict(zip(DETECTION_COLUMNS, lex_gan_metrics + ablation_metrics, strict=True))
    return metrics


def _build_editors(lex_gan: TrainingContext) -> list[Generators]:
    """Return the generators for each of `EDITOR_NAMES`. The last is trained from a copy of `lex_gan`."""
    generators = lex_gan.networks.generators
    candidate_count = lex_gan.networks.config.candidate_piece_count
    training_ids = lex_gan.training.labelled.to_batch().ids
    piece_frequencies = training_ids.flatten().bincount(minlength=candidate_count)[:candidate_count]
    return [
        RandomSwapGenerators(generators, torch.ones(candidate_count)),
        RandomSwapGenerators(generators, piece_frequencies),
        generators,
        train_networks(deepcopy(lex_gan), [GENERATOR_ONLY_PHASE]).networks.generators,
    ]
