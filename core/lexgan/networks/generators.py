"""LEX-GAN's generative model (section 3.1): G_where selects positions and G_replace replaces their pieces."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lexgan.networks.layers import Embedding, Tagger
from lexgan.text.special_pieces import BLANK_ID, PAD_ID, SPECIAL_PIECES

MASKED_LOGIT = -1e4  # gives probability zero and, unlike -inf, keeps gradients finite
ATTENTION_DIM = 16

DecoderStep = Callable[[Tensor], Tensor]


class EditResult(NamedTuple):
    """Edited sequences, with the terms of the policy gradient.

    `ids` and `replaced_mask` are `[batch, length]`. `log_prob` and `entropy` have one value per replaced
    position, summed over G_where and G_replace.
    """

    ids: Tensor
    replaced_mask: Tensor
    log_prob: Tensor
    entropy: Tensor


def build_replacement_mask(priorities: Tensor, mask: Tensor, replacement_rate: float) -> Tensor:
    """Select the positions with the highest `priorities` in each row: the function `f` of equation 1.

    Of the positions where `mask` is true, the fraction `replacement_rate` is selected, and at least one.
    All tensors are `[batch, length]`.
    """
    ranks = priorities.masked_fill(~mask, -torch.inf).argsort(1, descending=True).argsort(1)
    replacement_counts = (mask.sum(1, keepdim=True) * replacement_rate).round().clamp(min=1)
    return mask & (ranks < replacement_counts)


class GWhere(Tagger):
    """Outputs, for each position, the logit of selecting it for replacement."""

    def sample_positions(self, ids: Tensor, replacement_rate: float) -> tuple[Tensor, Tensor, Tensor]:
        """Sample positions without replacement, by the Gumbel top-k method.

        Returns:
            The mask of sampled positions `[batch, length]`, each position's log-probability given the
            earlier draws `[batch, length]`, and each row's entropy `[batch]`.
        """
        mask = ids != PAD_ID
        log_probs = self(ids).float().masked_fill(~mask, MASKED_LOGIT).log_softmax(1)
        priorities = log_probs.detach() - torch.empty_like(log_probs).exponential_().log()
        reverse_draw_order = priorities.argsort(1)
        cumulative_log_probs = log_probs.gather(1, reverse_draw_order).logcumsumexp(1)
        remaining_log_mass = cumulative_log_probs.gather(1, reverse_draw_order.argsort(1))
        replaced_mask = build_replacement_mask(priorities, mask, replacement_rate)
        return replaced_mask, log_probs - remaining_log_mass, _compute_entropy(log_probs)


class Infiller(nn.Module):
    """The base class of encoder-decoders that fill blanks from left to right.

    It emits only the first `candidate_piece_count` pieces, which are the most frequent in training.

    Attributes:
        reading: The encoder's embedding.
        writing: The decoder's embedding.
        out: The projection from a decoder state to the candidates' logits.
    """

    def __init__(
        self,
        encoder_embedding: Embedding,
        decoder_embedding: Embedding,
        hidden_size: int,
        candidate_piece_count: int,
    ) -> None:
        super().__init__()
        self.reading = encoder_embedding
        self.writing = decoder_embedding
        self.out = nn.Linear(hidden_size, candidate_piece_count)

    def create_decoder_step(self, blanked_ids: Tensor) -> DecoderStep:
        """Encode `blanked_ids` and return a stateful function that decodes one position per call.

        The function maps the previous piece's embedding to the next state `[batch, hidden_size]`.
        """
        raise NotImplementedError

    def fill_blanks(self, ids: Tensor, blank_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Sample a different piece at every position where `blank_mask` is true.

        Returns:
            The new ids `[batch, length]` and the decoder states `[batch, length, hidden_size]`.
        """
        decode_step = self.create_decoder_step(ids.masked_fill(blank_mask, BLANK_ID))
        # Indexing by a boolean mask in the loop would synchronise with the host at every position.
        blank_rows_by_position = torch.split(blank_mask.T.nonzero()[:, 1], blank_mask.sum(0).tolist())
        output_columns = [torch.full_like(ids[:, 0], PAD_ID)]  # padding is the start symbol
        states = []
        for original_ids, blank_rows in zip(ids.unbind(1), blank_rows_by_position, strict=True):
            state = decode_step(self.writing(output_columns[-1]))
            with torch.no_grad():
                logits = self.compute_replacement_logits(state[blank_rows], original_ids[blank_rows])
                sampled_ids = sample_categorical(logits)
            states.append(state)
            output_columns.append(original_ids.index_put((blank_rows,), sampled_ids))
        return torch.stack(output_columns[1:], 1), torch.stack(states, 1)

    def compute_replacement_logits(self, states: Tensor, original_ids: Tensor) -> Tensor:
        """Return logits `[blank_count, candidate_piece_count]`, masking special and original pieces."""
        logits: Tensor = self.out(states).float()
        logits[:, : len(SPECIAL_PIECES)] = MASKED_LOGIT
        excluded_ids = original_ids.where(original_ids < logits.shape[1], PAD_ID)
        return logits.scatter_(1, excluded_ids.unsqueeze(1), MASKED_LOGIT)


class GReplace(Infiller):
    """The paper's EM-64-64-EM-64-64-OUT GRU encoder-decoder with additive attention (equations 2-12).

    Attributes:
        lower: The decoder's first layer.
        upper: The decoder's second layer.
        key: The attention's projection of the encoder states.
        query: The attention's projection of the decoder state.
        alignment: The projection from the sum of both to an attention energy.
    """

    def __init__(
        self, encoder_embedding: Embedding, decoder_embedding: Embedding, candidate_piece_count: int
    ) -> None:
        super().__init__(encoder_embedding, decoder_embedding, 64, candidate_piece_count)
        self.encoder = nn.GRU(encoder_embedding.embedding_dim, 64, num_layers=2, batch_first=True)
        self.lower = nn.GRUCell(decoder_embedding.embedding_dim + 64, 64)
        self.upper = nn.GRUCell(64, 64)
        self.key = nn.Linear(64, ATTENTION_DIM)
        self.query = nn.Linear(64, ATTENTION_DIM, bias=False)
        self.alignment = nn.Linear(ATTENTION_DIM, 1, bias=False)

    def create_decoder_step(self, blanked_ids: Tensor) -> DecoderStep:
        encoder_states = self.encoder(self.reading(blanked_ids))[0]
        keys = self.key(encoder_states)
        padding_bias = (blanked_ids == PAD_ID) * MASKED_LOGIT
        lower_state = upper_state = torch.zeros_like(encoder_states[:, 0])

        def decode_step(previous_embedding: Tensor) -> Tensor:
            nonlocal lower_state, upper_state
            query = self.query(upper_state).unsqueeze(1)
            energies = self.alignment((keys + query).tanh()).squeeze(2)
            attention_weights = (energies + padding_bias).softmax(1)
            # The backward pass of a `bmm` would be an outer product, which torch compiles with Triton on a
            # GPU. Triton needs a C compiler.
            context = (attention_weights.unsqueeze(2) * encoder_states).sum(1)
            lower_state = self.lower(torch.cat([previous_embedding, context], 1), lower_state)
            upper_state = self.upper.forward(lower_state, upper_state)
            return upper_state

        return decode_step


class Generators(nn.Module):
    """G_where and G_replace, applied in sequence."""

    def __init__(self, g_where: GWhere, g_replace: Infiller) -> None:
        super().__init__()
        self.g_where = g_where
        self.g_replace = g_replace

    @torch.no_grad()
    def edit_sequences(self, ids: Tensor, replacement_rate: float) -> tuple[Tensor, Tensor]:
        """Replace the fraction `replacement_rate` of each row's pieces.

        Returns:
            The edited ids and the mask of replaced positions, both `[batch, length]`.
        """
        replaced_mask, _, _ = self.g_where.sample_positions(ids, replacement_rate)
        edited_ids, _ = self.g_replace.fill_blanks(ids, replaced_mask)
        return edited_ids, replaced_mask

    def forward(self, ids: Tensor, replacement_rate: float) -> EditResult:
        """Edit `ids` as `edit_sequences` does, and also return the terms of the policy gradient."""
        replaced_mask, position_log_probs, row_entropy = self.g_where.sample_positions(ids, replacement_rate)
        edited_ids, states = self.g_replace.fill_blanks(ids, replaced_mask)
        rows, positions = replaced_mask.nonzero(as_tuple=True)
        logits = self.g_replace.compute_replacement_logits(states[rows, positions], ids[rows, positions])
        piece_log_probs = logits.log_softmax(1)
        replace_log_prob = piece_log_probs.gather(1, edited_ids[rows, positions].unsqueeze(1)).squeeze(1)
        log_prob = position_log_probs[rows, positions] + replace_log_prob
        entropy = row_entropy[rows] + _compute_entropy(piece_log_probs)
        return EditResult(edited_ids, replaced_mask, log_prob, entropy)


def _compute_entropy(log_probs: Tensor) -> Tensor:
    return -(log_probs.softmax(1) * log_probs).sum(1)


def sample_categorical(logits: Tensor) -> Tensor:
    """Sample one column index per row of `logits`, by inverting the cumulative distribution.

    This takes one random number per row, whereas `torch.multinomial` takes one per element.
    """
    cumulative_probabilities = logits.softmax(1).cumsum(1)
    totals = cumulative_probabilities[:, -1:]
    quantiles = (1 - torch.rand_like(totals)) * totals
    return torch.searchsorted(cumulative_probabilities, quantiles).squeeze(1)
