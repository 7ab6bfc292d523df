"""`lexgan claims`: imports, lists and removes the claims on the claims topic."""

from collections import Counter
from collections.abc import Sequence
from itertools import batched

import msgspec

from lexgan.datasets.claim_files import read_claims
from lexgan.datasets.claims import Claim, is_true_rating
from lexgan.errors import LexganError
from lexgan_workers.claims.table import ClaimTable, encode_claim, encode_claim_removal
from lexgan_workers.console_output import RejectionReporter, sanitize_terminal_text
from lexgan_workers.kafka.admin import verify_topic_access
from lexgan_workers.kafka.clients import wrap_kafka_errors
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.messages import Message
from lexgan_workers.settings import Settings

# kafka-python's send buffer has no bound, so messages are acknowledged in batches of this size.
PUBLISH_BATCH_SIZE = 5000


def import_claims(settings: Settings, path: str, reject: RejectionReporter) -> None:
    """Publish the new and changed claims in `path`, and print how each rating was interpreted."""
    claims = read_claims(path, reject)
    stored_claims = _read_stored_claims(settings)
    changed_claims = [claim for claim in claims if stored_claims.get(claim.id) != claim]
    publish_claims(settings, changed_claims)
    _print_ratings(claims)
    updated_count = sum(claim.id in stored_claims for claim in changed_claims)
    added_count = len(changed_claims) - updated_count
    unchanged_count = len(claims) - len(changed_claims)
    print(f"Claims: {added_count:,} added, {updated_count:,} updated, {unchanged_count:,} unchanged")


def publish_claims(settings: Settings, claims: Sequence[Claim]) -> None:
    _publish_messages(settings, [encode_claim(claim) for claim in claims])


def list_claims(settings: Settings, as_json: bool) -> None:
    """Print one claim a line: its id, rating, text and URL separated by tabs, or JSON that imports again."""
    for claim in _read_stored_claims(settings).values():
        if as_json:
            print(msgspec.json.encode(claim).decode())
        else:
            cells = (claim.id, claim.rating or "", claim.text, claim.url or "")
            print(*map(sanitize_terminal_text, cells), sep="\t")


def remove_claims(settings: Settings, claim_ids: Sequence[str]) -> None:
    """Remove `claim_ids`. If any is unknown, remove none and raise `LexganError`."""
    if unknown_ids := sorted(set(claim_ids) - _read_stored_claims(settings).keys()):
        raise LexganError(f"no claim has the id {', '.join(map(repr, unknown_ids))}: nothing was removed")
    _publish_messages(settings, [encode_claim_removal(claim_id) for claim_id in set(claim_ids)])
    print(f"Claims removed: {len(set(claim_ids)):,}")


def _read_stored_claims(settings: Settings) -> dict[str, Claim]:
    topic = settings.claims_topic
    verify_topic_access(settings, read_topics=[topic])
    table = ClaimTable()
    with wrap_kafka_errors(f"read '{topic}'"), open_topic_reader(settings) as reader:
        for records in reader.read_to_end(topic):
            table.apply_records(records)
    return {claim.id: claim for claim in table.get_claims()}


def _publish_messages(settings: Settings, messages: Sequence[Message]) -> None:
    topic = settings.claims_topic
    verify_topic_access(settings, write_topics=[topic])
    with wrap_kafka_errors(f"write to '{topic}'"), open_message_producer(settings, [topic]) as producer:
        for batch in batched(messages, PUBLISH_BATCH_SIZE, strict=False):
            producer.publish(topic, batch)


def _print_ratings(claims: Sequence[Claim]) -> None:
    for rating, claim_count in Counter(claim.rating for claim in claims).most_common():
        effect = "read as true, flags nothing" if is_true_rating(rating) else "flags matching posts"
        print(f"{claim_count:>8,}  {sanitize_terminal_text(rating or '(no rating)')}: {effect}")
