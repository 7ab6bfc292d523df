"""Variants of LEX-GAN in which one component is replaced or frozen, and the functions that train them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from lexgan.networks.generators import DecoderStep, Generators, Infiller, build_replacement_mask
from lexgan.networks.layers import Embedding
from lexgan.text.special_pieces import PAD_ID, SPECIAL_PIECES
from lexgan.training.adversarial_phase import AdversarialPhase
from lexgan.training.job import TrainingJob
from lexgan.training.phase import OptimizerStep, TrainingContext
from lexgan.training.trainer import PhaseFactory, run_phases

LSTM_HIDDEN_SIZE = 32


class LstmGReplace(Infiller):
    """LEX-LSTM's G_replace: the paper's EM-32-32-EM-32-32-OUT LSTM encoder-decoder, without attention."""

    def __init__(
        self, encoder_embedding: Embedding, decoder_embedding: Embedding, candidate_piece_count: int
    ) -> None:
        super().__init__(encoder_embedding, decoder_embedding, LSTM_HIDDEN_SIZE, candidate_piece_count)
        self.encoder = nn.LSTM(
            encoder_embedding.embedding_dim, LSTM_HIDDEN_SIZE, num_layers=2, batch_first=True
        )
        self.first_cell = nn.LSTMCell(decoder_embedding.embedding_dim, LSTM_HIDDEN_SIZE)
        self.second_cell = nn.LSTMCell(LSTM_HIDDEN_SIZE, LSTM_HIDDEN_SIZE)

    def create_decoder_step(self, blanked_ids: Tensor) -> DecoderStep:
        lengths = (blanked_ids != PAD_ID).sum(1)
        last_positions = (lengths - 1).clamp(min=0)
        encoder_states = self.encoder(self.reading(blanked_ids))[0]
        final_encoder_state = encoder_states[torch.arange(len(blanked_ids)), last_positions]
        first_state = second_state = (final_encoder_state, final_encoder_state)  # (hidden, cell)

        def decode_step(previous_embedding: Tensor) -> Tensor:
            nonlocal first_state, second_state
            first_state = self.first_cell(previous_embedding, first_state)
            second_state = self.second_cell.forward(first_state[0], second_state)
            return second_state[0]

        return decode_step


class RandomSwapGenerators(Generators):
    """Replaces uniformly random positions with different pieces, sampled in proportion to `piece_weights`.

    `piece_weights` is `[candidate_piece_count]`. `edit_sequences` does not use the networks of `generators`.
    """

    def __init__(self, generators: Generators, piece_weights: Tensor) -> None:
        super().__init__(generators.g_where, generators.g_replace)
        self.piece_weights = piece_weights.float().index_fill(0, torch.arange(len(SPECIAL_PIECES)), 0)

    def edit_sequences(self, ids: Tensor, replacement_rate: float) -> tuple[Tensor, Tensor]:
        replaced_mask = build_replacement_mask(torch.rand(ids.shape), ids != PAD_ID, replacement_rate)
        edited_ids = ids
        while (unchanged_mask := replaced_mask & (edited_ids == ids)).any():
            sampled_ids = torch.multinomial(self.piece_weights, int(unchanged_mask.sum()), replacement=True)
            edited_ids = edited_ids.masked_scatter(unchanged_mask, sampled_ids)
        return edited_ids, replaced_mask


@dataclass
class GeneratorOnlyPhase(AdversarialPhase):
    """Train the generators against frozen discriminators."""

    def generate_steps(self, epoch: int) -> Iterator[OptimizerStep]:
        for ids, _ in self.generate_batches(self.context.training.labelled):
            yield self.compute_generator_step(ids, self.replacement_rate)


def train_networks(context: TrainingContext, phases: Sequence[PhaseFactory]) -> TrainingContext:
    """Run all `phases` on `context.networks`, in place, and return `context`."""
    for _ in run_phases(context, phases):
        pass
    return context


def train_lex_lstm(job: TrainingJob, phases: Sequence[PhaseFactory]) -> TrainingContext:
    """Train the networks of `job` with `LstmGReplace` as G_replace."""
    context = job.create_context()
    networks = context.networks
    networks.generators.g_replace = LstmGReplace(
        networks.create_embedding(), networks.create_embedding(), job.network_config.candidate_piece_count
    )
    return train_networks(context, phases)


def train_with_random_swaps(job: TrainingJob, phases: Sequence[partial[AdversarialPhase]]) -> TrainingContext:
    """Train the discriminators of `job` on uniformly random replacements, without generator steps."""
    context = job.create_context()
    uniform_weights = torch.ones(job.network_config.candidate_piece_count)
    context.networks.generators = RandomSwapGenerators(context.networks.generators, uniform_weights)
    return train_networks(context, [partial(phase, generator_steps=0) for phase in phases])
