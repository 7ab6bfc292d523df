"""The Redis client, its error handling, and the scripts that write batches."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from lexgan.errors import LexganError
from lexgan_workers.settings import Settings, redact_secrets

SOCKET_TIMEOUT_SECONDS = 2
DEFAULT_REDIS_PORT = 6379
# One script call writes a whole batch: a pipeline of SETs costs the client half as much CPU time as scoring.
# ARGV is the TTL in seconds, the number of leading keys that are only compared, and one value for each key.
SET_VALUES_SCRIPT = """
local bound_count = tonumber(ARGV[2])
for i = 1, bound_count do
    if (tonumber(redis.pcall('GET', KEYS[i])) or 0) > tonumber(ARGV[i + 2]) then return 0 end
end
for i = bound_count + 1, #KEYS do
    redis.call('SET', KEYS[i], ARGV[i + 2], 'EX', ARGV[1])
end
return 1"""
# ARGV is the TTL in seconds, and one number for each key.
SET_MAXIMUMS_SCRIPT = """
for i = 1, #KEYS do
    if tonumber(ARGV[i + 1]) > (tonumber(redis.call('GET', KEYS[i])) or -1) then
        redis.call('SET', KEYS[i], ARGV[i + 1], 'EX', ARGV[1])
    end
end"""
# One key under each prefix that lexgan uses. They are in different hash slots, so a cluster rejects them.
CHECK_KEYS = (b"lexgan:score:check", b"lexgan:verdict:check", b"lexgan:deleted:check")
CHECK_TTL_SECONDS = 1
CHECK_HINT = (
    "it must be one writable server, not a cluster, that allows MGET, EVAL, GET, SET and SCAN on `lexgan:*`; "
    "an empty redis_url runs without a cache"
)


class CacheError(LexganError):
    """Redis is unreachable, or it rejected a command."""


def open_redis(settings: Settings) -> Redis | None:
    """Return a client for `settings.redis_url`, or None if the cache is disabled."""
    if settings.redis_url is None:
        return None
    try:
        redis = Redis.from_url(
            settings.redis_url.get_secret_value(),
            socket_timeout=SOCKET_TIMEOUT_SECONDS,
            socket_connect_timeout=SOCKET_TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), retries=0),
        )
    except ValueError:
        raise LexganError("redis_url must look like redis://:PASSWORD@HOST:PORT, percent-encoded") from None
    # Values are bytes, even if the URL was copied from a program that sets `decode_responses`.
    redis.get_connection_kwargs()["decode_responses"] = False
    return redis


def set_values(
    redis: Redis,
    values_by_key: Mapping[bytes, bytes],
    ttl_seconds: int,
    upper_bounds: Mapping[bytes, int] = {},
) -> bool:
    """Set all keys in one command, unless a key in `upper_bounds` holds a number above its bound.

    Return whether the keys were set.
    """
    keys = [*upper_bounds, *values_by_key]
    arguments = [ttl_seconds, len(upper_bounds), *upper_bounds.values()]
    return bool(redis.eval(SET_VALUES_SCRIPT, len(keys), *keys, *arguments, *values_by_key.values()))


def set_maximums(redis: Redis, numbers_by_key: Mapping[bytes, int], ttl_seconds: int) -> None:
    """Set each key to its number, if the key is missing or holds a lower number."""
    redis.eval(
        SET_MAXIMUMS_SCRIPT, len(numbers_by_key), *numbers_by_key, ttl_seconds, *numbers_by_key.values()
    )


def require_redis(settings: Settings) -> None:
    """Raise CacheError unless Redis executes every command that the caches send. No cache entry changes."""
    if redis := open_redis(settings):
        with wrap_redis_errors(redis, settings, CHECK_HINT), redis:
            redis.mget(CHECK_KEYS)
            set_maximums(redis, dict.fromkeys(CHECK_KEYS, 0), CHECK_TTL_SECONDS)
            set_values(redis, dict.fromkeys(CHECK_KEYS, b"0"), CHECK_TTL_SECONDS)
            redis.scan(count=1)


@contextmanager
def wrap_redis_errors(redis: Redis, settings: Settings, hint: str) -> Iterator[None]:
    """Convert a client error to a CacheError that has the server's address and `hint`, and no secret."""
    try:
        yield
    except (RedisError, OSError, TypeError) as error:
        options = redis.get_connection_kwargs()
        address = options.get("path") or f"{options.get('host')}:{options.get('port', DEFAULT_REDIS_PORT)}"
        message = f"can't use Redis at {address}: {error} ({hint})"
        raise CacheError(redact_secrets(message, settings.secrets)) from None
