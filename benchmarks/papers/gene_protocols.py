"""The paper's two training phases on gene sequences, and its protocol for mutating them."""

from dataclasses import replace
from functools import partial
from typing import cast

import torch
from msgspec import structs
from torch import Tensor

from benchmarks.papers.ablations import train_networks
from lexgan.datasets.training_data import TrainingData
from lexgan.networks.container import Networks
from lexgan.networks.generators import Generators, build_replacement_mask
from lexgan.text.special_pieces import PAD_ID
from lexgan.training.adversarial_phase import AdversarialPhase
from lexgan.training.embeddings import WordVectors
from lexgan.training.gene_recipe import build_gene_recipe
from lexgan.training.job import TrainingJob, prepare_job
from lexgan.training.recipes import Recipe

# The paper gives no value. At the default, G_replace stops writing the rare codes that table 9 shows.
PAPER_GENERATOR_LEARNING_RATE = 1e-5
PAPER_PRETRAINING_EPOCHS = 4


class TopPositionGenerators(Generators):
    """Edits the positions with G_where's highest logits, as in equation 1.

    `forward` still samples positions, because the policy gradient requires a sample.
    """

    @torch.no_grad()
    def edit_sequences(self, ids: Tensor, replacement_rate: float) -> tuple[Tensor, Tensor]:
        replaced_mask = build_replacement_mask(self.g_where(ids), ids != PAD_ID, replacement_rate)
        edited_ids, _ = self.g_replace.fill_blanks(ids, replaced_mask)
        return edited_ids, replaced_mask


def build_adversarial_gene_recipe(mutation_rate: float) -> Recipe:
    """Return the gene recipe with the paper's second phase (section 4.2) instead of random mutations."""
    recipe = build_gene_recipe(mutation_rate)
    frozen_classifier_phase = partial(
        AdversarialPhase,
        name="D_classify frozen",
        epochs=4,
        replacement_rate=mutation_rate,
        train_classifier=False,
        initial_replacement_rate=0.5,
        warmup_epochs=2,
    )
    return replace(recipe, phases=(recipe.phases[0], frozen_classifier_phase))


def prepare_paper_protocol_job(
    training_data: TrainingData, alphabet: str, mutation_rate: float, seed: int
) -> TrainingJob:
    """Return a job whose generators write every letter of `alphabet`, with equation 18 unweighted."""
    recipe = build_adversarial_gene_recipe(mutation_rate)
    first_phase, second_phase = (
        partial(phase, generator_learning_rate=PAPER_GENERATOR_LEARNING_RATE)
        for phase in cast("tuple[partial[AdversarialPhase], ...]", recipe.phases)
    )
    first_phase = partial(first_phase, epochs=PAPER_PRETRAINING_EPOCHS, edited_loss_weight=1.0)
    one_hot_vectors = WordVectors(tuple(alphabet), torch.eye(len(alphabet)) * 2)
    job = prepare_job(
        replace(recipe, phases=(first_phase, second_phase)), training_data, one_hot_vectors, seed
    )
    # `prepare_job` excludes a letter that the training split lacks, and some codes occur once in a dataset.
    piece_count = len(job.vocabulary.pieces)
    config = structs.replace(
        job.network_config, candidate_piece_count=piece_count, tuned_piece_count=piece_count
    )
    return replace(job, network_config=config)


def train_with_top_positions(job: TrainingJob) -> Networks:
    """Train the networks of `job` with `TopPositionGenerators`."""
    context = job.create_context()
    generators = context.networks.generators
    context.networks.generators = TopPositionGenerators(generators.g_where, generators.g_replace)
    return train_networks(context, job.recipe.phases).networks
