"""Runs a model's scoring and explaining graphs in batches: in ONNX Runtime on a CPU, in torch on a GPU."""

from functools import partial
from typing import Literal

import numpy as np
import onnxruntime

from lexgan.array_types import Float64Array, Int64Array
from lexgan.errors import ModelError
from lexgan.model.exported_networks import (
    EXPLAINING_GRAPH,
    GRAPH_OUTPUTS,
    IDS_INPUT,
    SCORING_GRAPH,
    WORD_INPUTS,
    ExportedNetworks,
    GraphRunner,
)
from lexgan.text.length_batching import batch_by_length
from lexgan.text.ragged_array import RaggedArray, WordRanges

Device = Literal["cpu", "gpu"]

# Pieces per batch, including padding. The CPU limits keep a batch's activations in the CPU cache.
MAX_SCORING_PIECES = {"cpu": 4096, "gpu": 2**18}
MAX_EXPLAINING_PIECES = {"cpu": 2048, "gpu": 2**16}
# Padding is limited to a batch's piece limit divided by this, which costs as much as another call.
PADDING_LIMIT_DIVISOR = 12
ONNX_RUNTIME_FATAL_SEVERITY = 4


class InferenceSession:
    """A model's graphs, loaded on one device. It is thread safe, and a call on a CPU uses one core."""

    def __init__(self, exported_networks: ExportedNetworks, device: Device) -> None:
        """Load the graphs.

        Raises:
            ModelError: A graph cannot be loaded, or `device` is "gpu" and torch or a GPU is missing.
            ValueError: `device` is unknown.
        """
        if device == "cpu":
            self._run_scoring = _create_onnx_runner(exported_networks, SCORING_GRAPH)
            self._run_explaining = _create_onnx_runner(exported_networks, EXPLAINING_GRAPH)
        elif device == "gpu":
            self._run_scoring, self._run_explaining = _create_gpu_runners(exported_networks)
        else:
            raise ValueError(f"`device` must be 'cpu' or 'gpu', not {device!r}")
        self._choose_scoring_batch_size = partial(_choose_batch_size, MAX_SCORING_PIECES[device])
        self._choose_explaining_batch_size = partial(_choose_batch_size, MAX_EXPLAINING_PIECES[device])

    def score_sequences(self, sequences: RaggedArray) -> tuple[Float64Array, Float64Array]:
        """Return the rumor logits and the anomaly scores of the piece id `sequences`, one per row."""
        if len(sequences) == 1:  # batching would take longer than the graph
            return _run_graph(self._run_scoring, sequences)
        rumor_logits, anomaly_scores = np.empty((2, len(sequences)))
        for row_indices in batch_by_length(sequences.lengths, self._choose_scoring_batch_size):
            outputs = _run_graph(self._run_scoring, sequences[row_indices])
            rumor_logits[row_indices], anomaly_scores[row_indices] = outputs
        return rumor_logits, anomaly_scores

    def explain_words(self, sequences: RaggedArray, words: WordRanges) -> tuple[Float64Array, Float64Array]:
        """Return, for each of `words`, the drop in the rumor logit when it is deleted, and its suspicion."""
        if len(sequences) == 1:
            return _run_graph(self._run_explaining, sequences, words)
        word_count = len(words.row_indices)
        logit_drops, suspicions = np.empty((2, word_count))
        word_counts_by_row = np.bincount(words.row_indices, minlength=len(sequences))
        word_indices_by_row = RaggedArray.from_lengths(np.arange(word_count), word_counts_by_row)
        for row_indices in batch_by_length(sequences.lengths, self._choose_explaining_batch_size):
            batch_words = word_indices_by_row[row_indices].to_contiguous()
            word_indices = batch_words.values
            word_ranges = WordRanges(
                batch_words.get_row_indices(),
                words.start_indices[word_indices],
                words.end_indices[word_indices],
            )
            outputs = _run_graph(self._run_explaining, sequences[row_indices], word_ranges)
            logit_drops[word_indices], suspicions[word_indices] = outputs
        return logit_drops, suspicions


def _run_graph(
    run: GraphRunner, sequences: RaggedArray, words: WordRanges | None = None
) -> tuple[Float64Array, Float64Array]:
    """Return a graph's two outputs for one batch. Only the explaining graph takes `words`."""
    inputs = {IDS_INPUT: sequences.to_padded()}
    if words:
        inputs.update(zip(WORD_INPUTS, words, strict=True))
    first_output, second_output = run(inputs)
    return first_output.astype(np.float64), second_output.astype(np.float64)


def _choose_batch_size(max_piece_count: int, descending_lengths: Int64Array) -> int:
    """Return how many leading rows fit in about `max_piece_count` pieces with little padding."""
    max_length = descending_lengths[0]
    candidate_lengths = descending_lengths[: max_piece_count // (max_length + 1) + 1]
    cumulative_padding = (max_length - candidate_lengths).cumsum()
    return int(cumulative_padding.searchsorted(max_piece_count // PADDING_LIMIT_DIVISOR, "right"))


def _create_gpu_runners(exported_networks: ExportedNetworks) -> tuple[GraphRunner, GraphRunner]:
    try:
        from lexgan.model import torch_backend  # torch is an optional dependency
    except ModuleNotFoundError as error:
        raise ModelError(f"scoring on a GPU needs {error.name}: install lexgan's `train` extra") from error
    return torch_backend.create_runners(exported_networks, torch_backend.get_gpu_device())


def _create_onnx_runner(exported_networks: ExportedNetworks, graph_name: str) -> GraphRunner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it would cache an allocation plan for every batch shape
    options.enable_cpu_mem_arena = False  # malloc is faster for a single post
    options.log_severity_level = ONNX_RUNTIME_FATAL_SEVERITY
    try:
        graph = exported_networks.graphs[graph_name]
        tensors = exported_networks.decode_tensors()
        initializers = [
            onnxruntime.OrtValue.ortvalue_from_numpy(tensors[name]) for name in graph.initializer_names
        ]
        options.add_external_initializers(graph.initializer_names, initializers)
        session = onnxruntime.InferenceSession(
            graph.serialized_model, options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's exceptions have no common base class
        raise ModelError(f"the model's {graph_name} graph can't be loaded: {error}") from error
    return partial(session.run, GRAPH_OUTPUTS)
