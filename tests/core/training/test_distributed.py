import os
import subprocess
import sys

import pytest
import torch
from torch import distributed, nn

from lexgan.training.distributed import DistributedContext

WORKER_TIMEOUT_SECONDS = 120


def test_two_workers_average_gradients_and_detect_unequal_weights(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    commands = ([sys.executable, __file__, str(rank), tmp_path / "store"] for rank in range(2))
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        assert [process.wait(WORKER_TIMEOUT_SECONDS) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()


def run_worker(rank, store_path):
    distributed.init_process_group("gloo", f"file://{store_path}", rank=rank, world_size=2)
    context = DistributedContext()
    layer = nn.Linear(1, 1, bias=False)
    layer(torch.tensor([2.0 * rank])).backward()
    context.average_gradients([layer.weight])
    assert layer.weight.grad.item() == 1
    assert context.average_value(rank) == 0.5
    nn.init.constant_(layer.weight, rank)
    with pytest.raises(RuntimeError, match="out of sync"):
        context.verify_weights_in_sync(layer)
    distributed.destroy_process_group()


if __name__ == "__main__":
    run_worker(int(sys.argv[1]), sys.argv[2])
