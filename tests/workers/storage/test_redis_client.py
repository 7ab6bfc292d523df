import pytest
from redis import Redis

from benchmarks.harness.services import wait_until
from lexgan_workers.local.servers import create_redis_server
from lexgan_workers.settings import Settings
from lexgan_workers.sockets import find_free_port
from lexgan_workers.storage.redis_client import CacheError, require_redis

REQUIRED_COMMANDS = ["+mget", "+eval", "+get", "+set", "+scan"]


def test_the_check_needs_exactly_the_documented_commands(services):
    settings = Settings(redis_url=f"redis://limited:secret@{services.redis.address}")

    def allow_commands(commands):
        redis.execute_command("ACL", "SETUSER", "limited", "reset", "on", ">secret", "~lexgan:*", *commands)

    with Redis(port=services.redis.port) as redis:
        allow_commands(REQUIRED_COMMANDS)
        require_redis(settings)
        for denied_command in REQUIRED_COMMANDS:
            allow_commands({*REQUIRED_COMMANDS} - {denied_command})
            with pytest.raises(CacheError, match=f"'{denied_command[1:]}'"):
                require_redis(settings)


@pytest.mark.usefixtures("services")
def test_the_check_rejects_a_cluster(tmp_path):
    arguments = ["--cluster-enabled", "yes", "--cluster-port", str(find_free_port())]
    with (
        create_redis_server(tmp_path, find_free_port(), arguments) as server,
        Redis(port=server.port) as redis,
    ):
        redis.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        wait_until(lambda: redis.execute_command("CLUSTER INFO")["cluster_state"] == "ok", "the cluster")

        with pytest.raises(CacheError, match=r"same slot.*not a cluster"):
            require_redis(Settings(redis_url=f"redis://{server.address}"))
