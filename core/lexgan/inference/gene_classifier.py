"""Classification of gene sequences, and detection of mutated positions. This module requires torch."""

from collections.abc import Sequence

from msgspec import Struct

from lexgan.array_types import Float64Array
from lexgan.errors import ModelError
from lexgan.inference.rounding import round_scores
from lexgan.model.artifact import Model
from lexgan.networks.batching import predict_in_batches
from lexgan.text.nucleotides import normalize_gene_sequence


class GeneVerdict(Struct, frozen=True):
    """The result for one sequence.

    `mutation_score` is the total probability of the mutated variants of all classes. `mutated` lists the
    zero-based positions that D_explain predicts to be mutated.
    """

    sequence: str
    label: str
    probability: float
    mutation_score: float
    mutated: list[int]


def predict_class_probabilities(model: Model, sequences: Sequence[str]) -> Float64Array:
    """Return `[sequence_count, class_count]` probabilities, each class merged with its mutated variant."""
    piece_ids = model.tokenizer.encode(_normalize_sequences(model, sequences))
    logits = predict_in_batches(model.networks.d_classify.compute_class_logits, piece_ids)
    probabilities: Float64Array = logits.double().softmax(1).numpy()
    return probabilities


def classify_sequences(model: Model, sequences: Sequence[str]) -> list[GeneVerdict]:
    """Return one verdict for each of `sequences`, in order.

    Raises:
        ModelError: `model` scores posts.
        LexganError: A sequence has an invalid letter, or its length differs from the model's.
    """
    if not sequences:
        return []
    normalized_sequences = _normalize_sequences(model, sequences)
    piece_ids = model.tokenizer.encode(normalized_sequences)
    logits = predict_in_batches(model.networks.d_classify, piece_ids)
    # The shape is `[sequence_count, 2, class_count]`. Index 1 of the second axis is the mutated variant.
    joint_probabilities = logits.softmax(1).view(len(sequences), 2, -1)
    class_probabilities = round_scores(joint_probabilities.sum(1))
    mutation_scores = round_scores(joint_probabilities[:, 1].sum(1))
    position_logits = predict_in_batches(model.networks.d_explain, piece_ids)
    is_mutated = position_logits[:, : model.config.max_length].numpy() > 0
    return [
        GeneVerdict(
            sequence=sequence,
            label=model.config.classes[class_probabilities[index].argmax()],
            probability=float(class_probabilities[index].max()),
            mutation_score=float(mutation_scores[index]),
            mutated=is_mutated[index].nonzero()[0].tolist(),
        )
        for index, sequence in enumerate(normalized_sequences)
    ]


def _normalize_sequences(model: Model, sequences: Sequence[str]) -> list[str]:
    if not model.config.positional:
        raise ModelError("this model scores posts, not gene sequences: use `lexgan scan`")
    return [normalize_gene_sequence(sequence, model.config.max_length) for sequence in sequences]
