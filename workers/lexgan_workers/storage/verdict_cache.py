"""The published verdicts in Redis, by post id: storage, lookup and deletion.

A deletion must also stop a verdict that is being written at the same time. So it first stores its offsets on
the deleted topic in Redis, and Redis rejects the writes of a replica that has not read that far.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import batched

import msgspec
from redis import Redis, RedisError

from lexgan_workers.messages import DECODE_ERRORS, Message
from lexgan_workers.settings import Settings
from lexgan_workers.storage.deletions import DeletionHistory, DeletionSet, PostReference
from lexgan_workers.storage.redis_client import open_redis, set_maximums, set_values, wrap_redis_errors

TOMBSTONE = b""  # The value of a deleted post's verdict key.
DELETION_TTL_SECONDS = 600  # Of tombstones and of the stored offsets.
KEY_BATCH_SIZE = 1000

_decode_post_reference = msgspec.json.Decoder(PostReference).decode


class VerdictCache:
    """The verdicts in Redis. If the cache is disabled, lookups miss and the other methods do nothing."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._redis = open_redis(settings)
        self._key_prefix = f"lexgan:verdict:{settings.group}:".encode()

    def get_verdict(self, post_id: str) -> bytes | None:
        """Return the verdict as JSON, or None if it is missing or deleted, or if Redis is unavailable."""
        if self._redis:
            with suppress(RedisError, OSError):
                [verdict] = self._redis.mget([self._key_prefix + post_id.encode()])
                if isinstance(verdict, bytes) and verdict != TOMBSTONE:
                    return verdict
        return None

    def try_store_verdicts(self, messages: Sequence[Message], history: DeletionHistory) -> bool:
        """Store the verdicts in `messages`, except those of deleted posts. Raise RedisError if Redis fails.

        Return False, and store nothing, if `history` may lack a notice that has been applied to Redis.
        """
        read_offsets = history.read_offsets
        if not self._redis or read_offsets is None:
            return False
        deleted_flags = history.match_posts([_decode_post_reference(message.value) for message in messages])
        values_by_key = {
            self._key_prefix + (message.key or b""): message.value
            for message, is_deleted in zip(messages, deleted_flags, strict=True)
            if not is_deleted
        }
        upper_bounds = self._get_offsets_by_key(read_offsets)
        return set_values(self._redis, values_by_key, self._settings.cache_seconds, upper_bounds)

    def delete_verdicts(self, deletions: DeletionSet, notice_offsets: Mapping[int, int]) -> None:
        """Overwrite the verdicts that `deletions` matches. Raise CacheError if Redis fails.

        `notice_offsets` maps each partition of the deleted topic to the offset after its last notice.
        """
        if not (self._redis and deletions):
            return
        with wrap_redis_errors(self._redis, self._settings, "it may still hold the text"):
            set_maximums(self._redis, self._get_offsets_by_key(notice_offsets), DELETION_TTL_SECONDS)
            for keys in batched(
                self._iterate_candidate_keys(self._redis, deletions), KEY_BATCH_SIZE, strict=False
            ):
                deleted_keys = [
                    key
                    for key, value in zip(keys, self._redis.mget(keys), strict=True)
                    if isinstance(value, bytes)
                    and value
                    and deletions.matches(self._decode_entry(key, value))
                ]
                if deleted_keys:
                    set_values(self._redis, dict.fromkeys(deleted_keys, TOMBSTONE), DELETION_TTL_SECONDS)

    def close(self) -> None:
        if self._redis:
            self._redis.close()

    def _iterate_candidate_keys(self, redis: Redis, deletions: DeletionSet) -> Iterator[bytes]:
        """Yield the keys of the deleted posts. For an account, yield all keys: Redis could evict an index."""
        if deletions.notices_by_account_id:
            escaped_prefix = re.sub(rb"[][*?\\]", rb"\\\g<0>", self._key_prefix)
            yield from redis.scan_iter(escaped_prefix + b"*", KEY_BATCH_SIZE)
        else:
            yield from (self._key_prefix + post_id.encode() for post_id in deletions.notices_by_post_id)

    def _decode_entry(self, key: bytes, value: bytes) -> PostReference:
        try:
            return _decode_post_reference(value)
        except DECODE_ERRORS:
            return PostReference(key.removeprefix(self._key_prefix).decode(errors="replace"))

    def _get_offsets_by_key(self, offsets: Mapping[int, int]) -> dict[bytes, int]:
        return {
            f"lexgan:deleted:{self._settings.group}:{partition}".encode(): offset
            for partition, offset in offsets.items()
        }
