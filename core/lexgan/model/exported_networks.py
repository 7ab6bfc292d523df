"""A model's networks as NumPy tensors and ONNX graphs, usable without torch.

The string constants are stored in existing models and must not change.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from lexgan.networks.config import NetworkConfig

VECTORS_TENSOR = "vectors"  # float16, or int8 multiples of `VECTOR_STEP_TENSOR`
VECTOR_STEP_TENSOR = "vector_step"
SCORING_GRAPH = "scoring"
EXPLAINING_GRAPH = "explaining"

IDS_INPUT = "ids"  # both graphs: padded piece ids `[batch, length]`
# The explaining graph's other inputs, each `[word_count]`: a word's row index, the index of its first piece,
# and the index after its last piece.
WORD_INPUTS = ("rows", "firsts", "ends")
# Scoring outputs rumor logits and anomaly scores. Explaining outputs logit drops and suspicions.
GRAPH_OUTPUTS = ["first", "second"]

# Runs one graph: takes its inputs by name, in the order above, and returns its outputs.
GraphRunner = Callable[[Mapping[str, np.ndarray]], Sequence[np.ndarray]]


class OnnxGraph(Struct, frozen=True):
    """A serialised ONNX model whose initializers are external, so that each weight is stored only once."""

    serialized_model: bytes = field(name="onnx")
    initializer_names: list[str] = field(name="weights")


class ExportedNetworks(NamedTuple):
    """The networks as a model stores them.

    Attributes:
        tensors: The weights by `state_dict` key, and the pretrained vectors under `VECTORS_TENSOR`.
        graphs: The ONNX graphs by name. A model for gene sequences has none.
    """

    config: NetworkConfig
    tensors: Mapping[str, np.ndarray]
    graphs: Mapping[str, OnnxGraph]

    def decode_tensors(self) -> dict[str, np.ndarray]:
        """Return `tensors` with the vectors in float32."""
        tensors = dict(self.tensors)
        tensors[VECTORS_TENSOR] = tensors[VECTORS_TENSOR].astype(np.float32)
        tensors[VECTORS_TENSOR] *= tensors.pop(VECTOR_STEP_TENSOR, 1)
        return tensors
