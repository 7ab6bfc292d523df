"""A Ray Train backend for workers on one machine, which use a file-based rendezvous.

Ray's default backend uses torch's TCPStore, which sends a reverse DNS query for each connection.
"""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from torch import distributed


class _FileStoreBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        # The store must be empty at each start, and must exist until the process group is destroyed.
        self._store_directory = TemporaryDirectory(prefix="lexgan-rendezvous-")
        store_uri = (Path(self._store_directory.name) / "store").as_uri()
        world_size = len(worker_group)
        futures = [
            worker_group.execute_single_async(
                rank, _join_process_group, backend_config.backend, store_uri, rank, world_size
            )
            for rank in range(world_size)
        ]
        ray.get(futures)

    def on_shutdown(self, worker_group: Any, backend_config: Any) -> None:
        self._store_directory.cleanup()


@dataclass
class LocalTorchConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _FileStoreBackend


def _join_process_group(backend: str, store_uri: str, rank: int, world_size: int) -> None:
    distributed.init_process_group(backend, store_uri, rank=rank, world_size=world_size)
