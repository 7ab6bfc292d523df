"""The teacher: a pre-trained transformer whose outputs D_classify learns along with the labels.

It is fine-tuned on the misinformation corpora, against everyday posts and news. It never sees the labels of
breaking news, whose stories it would memorise: `task_labels` fits a linear probe to its embeddings instead.
"""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lexgan.array_types import Float32Array, Int64Array
from lexgan.datasets.corpora import (
    BREAKING_NEWS_TASK,
    MISINFORMATION_TASK,
    RowGroup,
    compute_sampling_weights,
)
from lexgan.datasets.training_data import TeacherOutputs, TrainingData
from lexgan.errors import LexganError
from lexgan.text.tokenizer import split_text
from lexgan.training.distributed import DistributedContext

MAX_TOKEN_COUNT = 64  # of each text
BATCH_SIZE = 48
MAX_STEP_COUNT = 250
MAX_EPOCH_COUNT = 3  # of the misinformation corpora
LEARNING_RATE = 1e-4
HEAD_LEARNING_RATE = 3e-3
WARMUP_FRACTION = 0.1
MAX_SCORED_POST_COUNT = 36_000  # besides those of breaking news
# The texts in one forward pass. On a CPU, small batches of similar lengths avoid computing on padding.
TRAINING_CHUNK_SIZES = {"cpu": 12, "cuda": BATCH_SIZE}
INFERENCE_CHUNK_SIZES = {"cpu": 32, "cuda": 1024}


class TeacherInputs(NamedTuple):
    """What determines a teacher's outputs, besides its pre-trained weights."""

    training_texts: list[str]  # in the order of training
    training_labels: list[int]
    scored_texts: list[str]


class Teacher(nn.Module):
    """A transformer with a linear head on its mean last hidden state."""

    def __init__(self, model_name: str, device: torch.device) -> None:
        """Load `model_name`, a directory or hub model, or raise LexganError."""
        # Importing transformers takes seconds, and most runs have no teacher.
        from transformers import AutoModel, AutoTokenizer

        super().__init__()
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(model_name)
            self.transformer = AutoModel.from_pretrained(model_name)
        except (OSError, ValueError) as error:
            raise LexganError(
                f"can't load the teacher {model_name} as a directory or a hub model: {error}"
            ) from error
        self.transformer.get_input_embeddings().requires_grad_(False)
        self.head = nn.Linear(self.transformer.config.hidden_size, 1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.device = device
        self.to(device).eval()  # so few steps need no dropout

    def forward(self, token_ids: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        """Return the logits `[batch]`, and the embeddings `[batch, hidden_size]`.

        An embedding is the mean over the tokens and over the top third of the layers, excluding the last.
        """
        batch = self.tokenizer.pad({"input_ids": list(token_ids)}, return_tensors="pt").to(self.device)
        with DistributedContext(self.device).create_autocast_context():
            hidden_states = self.transformer(**batch, output_hidden_states=True).hidden_states
        mask = batch["attention_mask"].unsqueeze(2)
        top_states = torch.stack(hidden_states[(len(hidden_states) - 1) * 2 // 3 :]).float()
        layer_means = (top_states * mask).sum(2) / mask.sum(1)
        return self.head(layer_means[-1]).squeeze(1), layer_means[:-1].mean(0)

    def fine_tune(self, texts: Sequence[str], labels: Sequence[int]) -> None:
        """Take one step for each `BATCH_SIZE` of `texts`, in order."""
        token_ids = self._tokenize_texts(texts)
        targets = torch.tensor(labels, dtype=torch.float32, device=self.device)
        step_count = ceil(len(texts) / BATCH_SIZE)
        learning_rates = {self.transformer: LEARNING_RATE, self.head: HEAD_LEARNING_RATE}
        groups = [{"params": module.parameters(), "lr": rate} for module, rate in learning_rates.items()]
        optimizer = torch.optim.AdamW(groups, fused=True)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer,
            lambda step: min((step + 1) / ceil(WARMUP_FRACTION * step_count), 1 - step / step_count),
        )
        for batch_indices in np.array_split(np.arange(len(texts)), step_count):
            for indices in _split_by_length(token_ids, batch_indices, TRAINING_CHUNK_SIZES[self.device.type]):
                logits, _ = self([token_ids[index] for index in indices])
                loss = F.binary_cross_entropy_with_logits(logits, targets[indices], reduction="sum")
                torch.autograd.backward(loss / BATCH_SIZE)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def score_texts(self, texts: Sequence[str]) -> tuple[Float32Array, Float32Array]:
        """Return the outputs of `forward` for all of `texts`."""
        token_ids = self._tokenize_texts(texts)
        chunks = _split_by_length(token_ids, np.arange(len(texts)), INFERENCE_CHUNK_SIZES[self.device.type])
        logits, embeddings = zip(
            *(self([token_ids[index] for index in chunk]) for chunk in chunks), strict=True
        )
        input_order = np.argsort(np.concatenate(chunks))
        return torch.cat(logits).numpy(force=True)[input_order], torch.cat(embeddings).numpy(force=True)[
            input_order
        ]

    def _tokenize_texts(self, texts: Sequence[str]) -> list[list[int]]:
        normalized_texts = [" ".join(split_text(text, "word")) for text in texts]
        return list(
            self.tokenizer(normalized_texts, truncation=True, max_length=MAX_TOKEN_COUNT)["input_ids"]
        )


def select_teacher_inputs(training_data: TrainingData) -> TeacherInputs:
    """Sample the texts to fine-tune on and to score, with balanced corpora. The seed is fixed."""
    rng = np.random.default_rng(0)
    texts, groups = training_data.list_grouped_texts()
    breaking_news = [
        text for text, group in zip(texts, groups, strict=True) if group.task == BREAKING_NEWS_TASK
    ]
    misinformation_count = sum(group.task == MISINFORMATION_TASK for group in groups)
    if not misinformation_count:
        return TeacherInputs([], [], breaking_news)

    other_indices = np.flatnonzero([group.task != BREAKING_NEWS_TASK for group in groups])
    other_groups = [groups[index] for index in other_indices]
    weights = compute_sampling_weights(other_groups)
    scored_count = min(MAX_SCORED_POST_COUNT, len(other_indices))
    scored_indices = rng.choice(other_indices, scored_count, replace=False, p=weights)
    weights *= [group != RowGroup("unlabelled") for group in other_groups]
    sample_size = min(MAX_STEP_COUNT * BATCH_SIZE, MAX_EPOCH_COUNT * misinformation_count)
    training_indices = rng.choice(other_indices, sample_size, p=weights / weights.sum())
    return TeacherInputs(
        training_texts=[texts[index] for index in training_indices],
        training_labels=[groups[index].label for index in training_indices],
        scored_texts=breaking_news + [texts[index] for index in scored_indices],
    )


def run_teacher(model_name: str, inputs: TeacherInputs, device: torch.device) -> TeacherOutputs:
    """Fine-tune the transformer `model_name` if `inputs` has training texts, and score the others.

    Raises:
        LexganError: `model_name` can't be loaded.
    """
    teacher = Teacher(model_name, device)
    if inputs.training_texts:
        teacher.fine_tune(inputs.training_texts, inputs.training_labels)
    return TeacherOutputs(inputs.scored_texts, *teacher.score_texts(inputs.scored_texts))


def _split_by_length(
    token_ids: Sequence[list[int]], indices: Int64Array, chunk_size: int
) -> list[Int64Array]:
    """Sort `indices` by the length of their `token_ids`, and split them into chunks of about `chunk_size`."""
    sorted_indices = indices[np.argsort([len(token_ids[index]) for index in indices], kind="stable")]
    return np.array_split(sorted_indices, ceil(len(indices) / chunk_size))
