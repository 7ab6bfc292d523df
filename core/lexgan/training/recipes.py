"""The recipes: each has a model's architecture options and the phases that train it."""

from dataclasses import dataclass
from functools import partial

from lexgan.networks.config import Architecture, GateConfig
from lexgan.text.tokenizer import TokenUnit
from lexgan.training.adversarial_phase import AdversarialPhase
from lexgan.training.autoencoder_phase import AutoencoderPhase
from lexgan.training.distillation_phase import DistillationPhase
from lexgan.training.edit_detection_phase import EditDetectionPhase
from lexgan.training.ngram_gate_phase import NgramGatePhase
from lexgan.training.textgan_phase import TextGanPhase
from lexgan.training.trainer import PhaseFactory


@dataclass(frozen=True)
class Recipe:
    """A model's architecture options and training phases.

    `has_edited_classes`, `gate`, `architecture` and `max_length` are passed to `NetworkConfig`.

    Attributes:
        tune_embeddings: Whether training updates the word vectors.
        correct_typos: Whether the tokenizer corrects typos.
        target_recall: The fraction of validation rumors that the rumor threshold must flag, because the
            rumors of a new event score lower. It applies only to data with events.
        max_generator_vocabulary_size: The generators write only this many of the most frequent pieces.
    """

    name: str
    unit: TokenUnit
    tune_embeddings: bool
    has_edited_classes: bool
    gate: GateConfig | None
    phases: tuple[PhaseFactory, ...]
    architecture: Architecture = "recurrent"
    correct_typos: bool = False
    has_story_memory: bool = False
    target_recall: float | None = None
    max_length: int = 64
    max_generator_vocabulary_size: int = 8000
    validation_fraction: float = 0.1


TEXTGAN_PHASE = partial(TextGanPhase, name="TextGAN", epochs=8, learning_rate=4e-3)
AUTOENCODER_PHASE = partial(
    AutoencoderPhase, name="autoencoder", epochs=8, learning_rate=8e-3, batch_size=128
)

DEFAULT_RECIPE = Recipe(
    name="default",
    unit="word",
    tune_embeddings=False,
    has_edited_classes=False,
    architecture="convolutional",
    correct_typos=True,
    has_story_memory=True,
    target_recall=0.85,
    max_generator_vocabulary_size=4000,
    gate=None,
    phases=(DistillationPhase, NgramGatePhase, EditDetectionPhase),
)

PAPER_PHASES = (
    partial(AdversarialPhase, name="all four", epochs=9, early_stopping_epochs=2),
    partial(
        AdversarialPhase,
        name="D_classify frozen",
        epochs=8,
        early_stopping_epochs=2,
        train_classifier=False,
        initial_replacement_rate=0.5,
        warmup_epochs=3,
    ),
)

PAPER_RECIPE = Recipe(
    name="paper",
    unit="word",
    tune_embeddings=True,
    has_edited_classes=False,
    gate=GateConfig(window_sizes=(3, 4, 5), filter_count=32, pooling="max"),
    phases=(*PAPER_PHASES, TEXTGAN_PHASE, AUTOENCODER_PHASE),
)
