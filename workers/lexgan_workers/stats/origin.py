"""The header that tells one deployment's audit and spread records from another's.

A shadow deployment has its own flagged topic, but may share the audit and spread topics with the live one.
"""

from kafka.consumer.fetcher import ConsumerRecord

from lexgan_workers.settings import Settings

ORIGIN_HEADER = "lexgan-flagged-topic"


def create_origin_header(settings: Settings) -> tuple[str, bytes]:
    return ORIGIN_HEADER, settings.flagged_topic.encode()


def has_other_origin(record: ConsumerRecord, settings: Settings) -> bool:
    """Return whether a deployment with another `flagged_topic` published `record`."""
    headers = record.headers
    return bool(headers) and ORIGIN_HEADER in dict(headers) and create_origin_header(settings) not in headers
