"""The collective operations of data-parallel training."""

from collections.abc import Sequence
from hashlib import sha256
from statistics import fmean

import torch
from torch import distributed, nn
from torch.nn.utils import parameters_to_vector


class DistributedContext:
    """This worker's device and rank. A single worker needs no process group."""

    def __init__(self, device: torch.device | None = None) -> None:
        self.device = device or torch.device("cpu")
        self.rank = distributed.get_rank() if distributed.is_initialized() else 0
        self.world_size = distributed.get_world_size() if distributed.is_initialized() else 1

    def create_autocast_context(self) -> torch.autocast:
        """Autocast to bfloat16, which needs no loss scaling. CPUs and GPUs without it stay in float32."""
        enabled = self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        # A cast that is cached while sampling under `no_grad` would block later gradients to that weight.
        return torch.autocast(self.device.type, torch.bfloat16, enabled, cache_enabled=False)

    def average_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        """Replace the gradients of `parameters` by their mean over all workers, in one all-reduce.

        DistributedDataParallel is not used because it would miss losses computed outside `forward`.
        """
        if self.world_size == 1:
            return
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        flat_gradients = parameters_to_vector(gradients) / self.world_size
        distributed.all_reduce(flat_gradients)
        mean_gradients = torch.split(flat_gradients, [gradient.numel() for gradient in gradients])
        for gradient, mean_gradient in zip(gradients, mean_gradients, strict=True):
            gradient.copy_(mean_gradient.view(gradient.shape))

    def gather_values[T](self, value: T) -> list[T]:
        """Return every worker's `value`, in rank order."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def average_value(self, value: float) -> float:
        """Return the mean of `value`. It is identical on every worker, so it is safe to branch on."""
        return fmean(self.gather_values(value))

    def broadcast_tensors(self, tensors: Sequence[torch.Tensor]) -> None:
        """Overwrite `tensors` with those of rank 0."""
        if self.world_size == 1:
            return
        for tensor in tensors:
            distributed.broadcast(tensor, src=0)

    def verify_weights_in_sync(self, networks: nn.Module) -> str:
        """Return the digest of the weights of `networks`.

        Raises:
            RuntimeError: The digest differs between workers, a fault that no loss curve would show.
        """
        digest = sha256()
        for tensor in networks.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        digests = self.gather_values(digest.hexdigest()[:12])
        if len(set(digests)) > 1:
            raise RuntimeError(f"the workers' weights are out of sync: the digests by rank are {digests}")
        return digests[0]
