"""The faithfulness of `evidence`, and the accuracy of `suspicion` at detecting substituted words."""

from dataclasses import replace
from random import Random

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor
from transformers import AutoModelForMaskedLM, AutoTokenizer

from benchmarks.papers.edit_detection import EDIT_FRACTION
from lexgan import Moderator
from lexgan.array_types import Float64Array
from lexgan.evaluation.metrics import compute_auroc
from lexgan.inference.verdict import Verdict
from lexgan.model.artifact import Model
from lexgan.model.thresholds import Thresholds
from lexgan.networks.generators import build_replacement_mask
from lexgan.text.normalization_rules import WORD_PATTERN
from lexgan.text.special_pieces import PAD_ID, SPECIAL_PIECES

DELETED_WORD_COUNT = 3
MASKED_LM_MODEL = "distilbert/distilbert-base-uncased"
MASKED_LM_POST_COUNT = 150
SCORE_EPSILON = 1e-5  # keeps the logit of a score finite

Span = tuple[int, int]  # a word's start and end, in code points


def measure_suspicion_aurocs(model: Model, texts: list[str], seed: int) -> dict[str, float]:
    """Return D_explain's AUROC over the pieces of a sample of `texts`, a tenth of which are replaced.

    The replacements are a masked language model's samples ("masked") or random frequent pieces ("random").
    """
    torch.manual_seed(seed)
    config = model.config
    sample_indices = np.random.default_rng(seed).permutation(len(texts))[:MASKED_LM_POST_COUNT]
    ids = torch.as_tensor(
        model.tokenizer.encode(texts).truncate(config.max_length)[sample_indices].to_padded()
    )
    piece_mask = ids != PAD_ID
    with torch.no_grad():
        masked_lm_ids, replaced_mask = _edit_with_masked_lm(list(model.tokenizer.pieces), ids)
        random_ids = torch.randint_like(ids, len(SPECIAL_PIECES), config.candidate_piece_count)
        edits = {"masked": masked_lm_ids, "random": random_ids.where(replaced_mask, ids)}
        return {
            name: compute_auroc(replaced_mask[piece_mask], model.networks.d_explain(edited_ids)[piece_mask])
            for name, edited_ids in edits.items()
        }


def measure_logit_drops(model: Model, flagged_verdicts: list[Verdict], rng: Random) -> dict[str, float]:
    """Return the mean drop in the rumor logit when `DELETED_WORD_COUNT` words are deleted from each text.

    The words are ranked by evidence ("top"), by leave-one-out ("best") or randomly ("random"). The edited
    text is scored through the public API, as a user would score it.
    """
    # No score exceeds these thresholds, so no time is spent on explanations.
    moderator = Moderator(replace(model, thresholds=Thresholds(rumor=2, anomaly=2)))
    texts = [verdict.text for verdict in flagged_verdicts]
    word_spans = [[match.span() for match in WORD_PATTERN.finditer(text)] for text in texts]
    rankings = {
        "top": [[(token.start, token.end) for token in verdict.tokens] for verdict in flagged_verdicts],
        "best": [
            _rank_by_leave_one_out(moderator, text, spans)
            for text, spans in zip(texts, word_spans, strict=True)
        ],
        "random": [rng.sample(spans, len(spans)) for spans in word_spans],
    }
    original_mean_logit = _compute_rumor_logits(moderator, texts).mean()
    logit_drops = {}
    for ranking_name, ranked_spans in rankings.items():
        edited_texts = [
            _delete_spans(text, spans[:DELETED_WORD_COUNT])
            for text, spans in zip(texts, ranked_spans, strict=True)
        ]
        edited_mean_logit = _compute_rumor_logits(moderator, edited_texts).mean()
        logit_drops[ranking_name] = float(original_mean_logit - edited_mean_logit)
    return logit_drops


def _rank_by_leave_one_out(moderator: Moderator, text: str, word_spans: list[Span]) -> list[Span]:
    """Sort `word_spans` by the rumor logit of `text` without that word, lowest first."""
    logits = _compute_rumor_logits(moderator, [_delete_spans(text, [span]) for span in word_spans])
    return [word_spans[index] for index in logits.argsort()]


def _compute_rumor_logits(moderator: Moderator, texts: list[str]) -> Float64Array:
    rumor_scores = [score.rumor for score in moderator.score(texts)]
    return np.asarray(logit(np.clip(rumor_scores, SCORE_EPSILON, 1 - SCORE_EPSILON)))


def _delete_spans(text: str, spans: list[Span]) -> str:
    """Replace each of `spans` in `text` with a space."""
    for start, end in sorted(spans, reverse=True):
        text = f"{text[:start]} {text[end:]}"
    return text


def _edit_with_masked_lm(pieces: list[str], piece_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Replace `EDIT_FRACTION` of each row of `piece_ids` with samples from a masked language model.

    `piece_ids` is `[batch, length]` and indexes `pieces`. A sample is never the original piece or a special
    piece. Return the edited ids and the mask of replaced positions, both `[batch, length]`.
    """
    lm_tokenizer = AutoTokenizer.from_pretrained(MASKED_LM_MODEL)
    masked_lm = AutoModelForMaskedLM.from_pretrained(MASKED_LM_MODEL)
    lm_id_by_piece_id = torch.tensor(lm_tokenizer.convert_tokens_to_ids(pieces))
    replaced_mask = build_replacement_mask(torch.rand(piece_ids.shape), piece_ids != PAD_ID, EDIT_FRACTION)
    edited_ids = piece_ids.clone()
    for row_ids, is_replaced in zip(edited_ids, replaced_mask, strict=True):
        is_piece = row_ids != PAD_ID
        masked_lm_ids = lm_id_by_piece_id[row_ids].masked_fill(is_replaced, lm_tokenizer.mask_token_id)
        input_ids = [lm_tokenizer.cls_token_id, *masked_lm_ids[is_piece].tolist(), lm_tokenizer.sep_token_id]
        lm_logits = masked_lm(torch.tensor([input_ids])).logits[0, 1:-1]
        piece_logits = lm_logits[is_replaced[is_piece]][:, lm_id_by_piece_id]
        probabilities = piece_logits.softmax(1).scatter(1, row_ids[is_replaced, None], 0)
        probabilities[:, : len(SPECIAL_PIECES)] = 0
        row_ids[is_replaced] = probabilities.multinomial(1).squeeze(1)
    return edited_ids, replaced_mask
