"""Confluent Schema Registry's wire format: a version byte and a schema identifier before the value."""

from lexgan.feeds.json_parsing import RejectedError

# Version 0 is followed by a 4-byte schema id, and version 1 by a 16-byte GUID.
PREFIX_LENGTH_BY_VERSION = {0: 5, 1: 17}


def remove_schema_prefix(raw: bytes) -> bytes:
    """Return the JSON object in `raw`, whose first byte is a key of `PREFIX_LENGTH_BY_VERSION`.

    Raises:
        RejectedError: The value is in another format. Identifying it requires a registry lookup.
    """
    value = raw[PREFIX_LENGTH_BY_VERSION[raw[0]] :]
    if not value.lstrip().startswith(b"{"):
        raise RejectedError(
            "the record has a Schema Registry prefix but no JSON object, so it is probably Avro or Protobuf: "
            "convert it to JSON"
        )
    return value
