"""Conversion between torch networks and `ExportedNetworks`."""

import warnings
from io import BytesIO
from threading import Lock

import onnx
import torch
from torch import Tensor

from lexgan.model.exported_networks import (
    EXPLAINING_GRAPH,
    GRAPH_OUTPUTS,
    IDS_INPUT,
    SCORING_GRAPH,
    VECTOR_STEP_TENSOR,
    VECTORS_TENSOR,
    WORD_INPUTS,
    ExportedNetworks,
    OnnxGraph,
)
from lexgan.networks.constant_folding import create_foldable_copy
from lexgan.networks.container import Networks
from lexgan.networks.inference_graphs import ExplainingGraph, InferenceGraph, ScoringGraph

ONNX_OPSET_VERSION = 20

_EXPORT_LOCK = Lock()  # torch's exporter keeps its state in globals


def export_networks(networks: Networks) -> ExportedNetworks:
    """Copy the weights of `networks` and, if they include an anomaly gate, trace the ONNX graphs."""
    table = networks.vectors.table
    vector_tensors = {VECTORS_TENSOR: table.half()}
    if networks.config.architecture == "convolutional":
        step = _compute_vector_step(table)
        vector_tensors = {VECTORS_TENSOR: (table / step).round().to(torch.int8), VECTOR_STEP_TENSOR: step}
    torch_tensors = vector_tensors | networks.state_dict()
    tensors = {name: tensor.numpy().copy() for name, tensor in torch_tensors.items()}
    graphs = _trace_graphs(networks) if networks.config.has_gate else {}
    return ExportedNetworks(networks.config, tensors, graphs)


def load_torch_networks(exported_networks: ExportedNetworks) -> Networks:
    """Return a torch copy of `exported_networks` in evaluation mode, leaving the random state unchanged.

    Raises:
        RuntimeError: The tensors do not match the configuration.
    """
    state_dict = {name: torch.tensor(tensor) for name, tensor in exported_networks.decode_tensors().items()}
    vectors = state_dict.pop(VECTORS_TENSOR)
    with torch.random.fork_rng(devices=[]):
        networks = Networks(exported_networks.config, vectors)
    networks.load_state_dict(state_dict)
    return networks.eval()


def round_vectors(table: Tensor) -> Tensor:
    """Round `table` to the values that a convolutional model stores exactly, in 8 bits."""
    step = _compute_vector_step(table)
    return ((table / step).round() * step).to(table.dtype)


def _compute_vector_step(table: Tensor) -> Tensor:
    """Return the smallest power of two by which `table` can be divided to fit in int8."""
    return (table.float().abs().max() / torch.iinfo(torch.int8).max).log2().ceil().exp2()


def _trace_graphs(networks: Networks) -> dict[str, OnnxGraph]:
    foldable_networks = create_foldable_copy(networks)
    scoring_inputs = {IDS_INPUT: torch.tensor([[1, 2, 1], [2, 1, 0]])}
    row_indices = torch.tensor([0, 1, 1, 0])
    start_indices = torch.tensor([0, 1, 1, 0])
    word_inputs = dict(zip(WORD_INPUTS, (row_indices, start_indices, start_indices + 1), strict=True))
    return {
        SCORING_GRAPH: _trace_graph(ScoringGraph(foldable_networks), scoring_inputs),
        EXPLAINING_GRAPH: _trace_graph(ExplainingGraph(foldable_networks), scoring_inputs | word_inputs),
    }


def _trace_graph(graph: InferenceGraph, example_inputs: dict[str, Tensor]) -> OnnxGraph:
    """Export `graph` to ONNX. `example_inputs` are in the order of the parameters of its `forward`."""
    buffer = BytesIO()
    dynamic_axes = {
        name: {0: "batch", 1: "length"} if name == IDS_INPUT else {0: "words"} for name in example_inputs
    }
    # The TorchScript exporter is deprecated, but the dynamo exporter takes 20 times as long. Its warnings are
    # suppressed; the tests compare the graphs' outputs with those of the torch networks.
    with _EXPORT_LOCK, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            graph.eval(),
            tuple(example_inputs.values()),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=ONNX_OPSET_VERSION,
            do_constant_folding=False,
            input_names=list(example_inputs),
            output_names=GRAPH_OUTPUTS,
            dynamic_axes=dynamic_axes,
        )
    return _strip_graph(onnx.load_from_string(buffer.getvalue()))


def _strip_graph(onnx_model: onnx.ModelProto) -> OnnxGraph:
    """Serialise `onnx_model` without its initializers' data and its node names."""
    initializers = onnx_model.graph.initializer
    for initializer in initializers:
        onnx.external_data_helper.set_external_data(initializer, "weights")
        initializer.ClearField("raw_data")
    for node in onnx_model.graph.node:
        node.ClearField("name")
    return OnnxGraph(onnx_model.SerializeToString(), [initializer.name for initializer in initializers])
