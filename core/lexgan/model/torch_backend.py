"""Runs the scoring and explaining graphs in torch, for inference on a GPU."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch

from lexgan.array_types import Int64Array
from lexgan.errors import ModelError
from lexgan.model.export import load_torch_networks
from lexgan.model.exported_networks import ExportedNetworks, GraphRunner
from lexgan.networks.constant_folding import LookupConvolution, create_foldable_copy
from lexgan.networks.inference_graphs import ExplainingGraph, InferenceGraph, ScoringGraph


def find_gpu_error() -> str | None:
    """Run a kernel on the current CUDA device, and return the first line of torch's error if that fails.

    `torch.cuda.is_available` gives no cause, and is true for a GPU that this build has no kernels for.
    """
    try:
        torch.cuda.init()  # type: ignore[no-untyped-call]
        torch.ones(1, device="cuda").item()
    except (AssertionError, RuntimeError) as error:  # a build without CUDA raises AssertionError
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


def get_gpu_device() -> torch.device:
    """Return the current CUDA device, or raise `ModelError` if torch can't use it."""
    if gpu_error := find_gpu_error():
        raise ModelError(
            f"torch found no GPU that it can use, so fix this or set the device to cpu: {gpu_error}"
        )
    return torch.device("cuda", torch.cuda.current_device())


def create_runners(
    exported_networks: ExportedNetworks, device: torch.device
) -> tuple[GraphRunner, GraphRunner]:
    """Return the scoring runner and the explaining runner on `device`.

    A recurrent model computes in float64. In float32, cuDNN's LSTM uses TF32 (a 10-bit mantissa) unless that
    is disabled for the whole process. A convolutional model's graphs don't call cuDNN, so they use float32.

    Raises:
        ModelError: The tensors do not match the configuration, or cannot be moved to `device`.
    """
    dtype = torch.float64 if exported_networks.config.architecture == "recurrent" else torch.float32
    try:
        networks = create_foldable_copy(load_torch_networks(exported_networks)).to(device, dtype)
        for module in networks.modules():
            if isinstance(module, LookupConvolution):
                module.cache_tables()
    except RuntimeError as error:
        raise ModelError(f"the model can't be loaded on {device}: {error}") from error
    run_scoring = partial(_run_graph, ScoringGraph(networks), device)
    run_explaining = partial(_run_graph, ExplainingGraph(networks), device)
    return run_scoring, run_explaining


@torch.inference_mode()
def _run_graph(
    graph: InferenceGraph, device: torch.device, inputs: Mapping[str, Int64Array]
) -> list[np.ndarray]:
    outputs = graph(*(torch.as_tensor(array, device=device) for array in inputs.values()))
    return list(torch.stack(outputs).numpy(force=True))
