"""The recipe for gene sequences."""

from functools import partial

from lexgan.text.special_pieces import SPECIAL_PIECES
from lexgan.training.adversarial_phase import AdversarialPhase
from lexgan.training.mutation_phase import RandomMutationPhase
from lexgan.training.recipes import Recipe

BASE_COUNT = 4  # Mutations use only this many of the most frequent letters, so never an ambiguity code.


def build_gene_recipe(replacement_rate: float = 0.1) -> Recipe:
    """Return a recipe whose phases mutate the fraction `replacement_rate` of each sequence."""
    return Recipe(
        name="genes",
        unit="letter",
        tune_embeddings=True,
        has_edited_classes=True,
        max_generator_vocabulary_size=len(SPECIAL_PIECES) + BASE_COUNT,
        gate=None,
        phases=(
            partial(
                AdversarialPhase,
                name="all four",
                epochs=16,
                replacement_rate=replacement_rate,
                edited_loss_weight=0.25,
            ),
            partial(
                RandomMutationPhase,
                name="random mutations",
                epochs=4,
                replacement_rate=replacement_rate,
                learning_rate=8e-3,
            ),
        ),
    )
