"""The hyperparameters that differ between models. The others follow the papers and are fixed in each network.

These structs are stored in `config.json`, which the model version is computed from, so neither the JSON keys
nor the order of the fields may change.
"""

from typing import Literal

from msgspec import Struct, field

Architecture = Literal["recurrent", "convolutional"]


class GateConfig(Struct, frozen=True):
    """The architecture of the anomaly gate's discriminator.

    Attributes:
        window_sizes: The kernel size of each parallel convolution.
        filter_count: The output channels of each convolution, and the size of the hidden layer.
        pooling: The paper uses max pooling. Mean pooling retains more of a text's overall topic.
    """

    window_sizes: tuple[int, ...] = field(name="windows")
    filter_count: int = field(name="width")
    pooling: Literal["max", "mean"]


class NetworkConfig(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The architecture of all of a model's networks.

    Attributes:
        classes: The class names, in label order.
        has_edited_classes: Whether each class has a second output, for its edited sequences.
        monotone: Whether appending text can never lower D_classify's rumor logit.
        max_length: The maximum number of pieces in one input sequence.
        positional: Whether every sequence has exactly `max_length` pieces, as gene sequences do.
        tuned_piece_count: The number of leading vocabulary pieces whose embeddings are fine-tuned.
        candidate_piece_count: The number of leading vocabulary pieces that a generator may emit.
        gate: The TextGAN gate of a recurrent model for posts, and otherwise None.
        anomaly_kinds: The names of the labelled anomaly classes that the gate is trained on.
        architecture: "recurrent" has the papers' layers. "convolutional" has the default recipe's.
        tasks: The name of each output of a convolutional model's D_classify.
    """

    classes: tuple[str, ...]
    has_edited_classes: bool = field(name="twins")
    monotone: bool
    max_length: int = field(name="length")
    positional: bool
    tuned_piece_count: int = field(name="tuned")
    candidate_piece_count: int = field(name="choices")
    gate: GateConfig | None
    anomaly_kinds: tuple[str, ...]
    architecture: Architecture = "recurrent"
    tasks: tuple[str, ...] = ()

    @property
    def has_gate(self) -> bool:
        """Whether the model scores posts. A model for gene sequences has no gate."""
        return self.gate is not None or self.architecture == "convolutional"
