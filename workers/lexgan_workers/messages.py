"""A message to be published to Kafka, and the errors of decoding one."""

import msgspec
from msgspec import Struct

# Upper bound on the bytes that Kafka's record batch format adds to one message.
BATCH_OVERHEAD_BYTES = 128
# The exceptions that msgspec raises for a value that is not the expected JSON.
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Message(Struct, frozen=True, gc=False):
    """A Kafka record to be published. If `partition` is None, the producer chooses it from `key`."""

    key: bytes | None
    value: bytes
    headers: list[tuple[str, bytes]] | None = None
    partition: int | None = None

    @property
    def size_bytes(self) -> int:
        """An upper bound on the size that the broker counts for a batch of only this message."""
        size_bytes = BATCH_OVERHEAD_BYTES + len(self.key or b"") + len(self.value)
        for name, value in self.headers or ():
            size_bytes += len(name) + len(value)
        return size_bytes
