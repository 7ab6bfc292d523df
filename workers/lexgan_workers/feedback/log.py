"""The order of the feedback topic's records: which applies to each key, and which hold obsolete text."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from lexgan_workers.feedback.reviewed_post import get_reviewed_post, get_story_key, has_post_text
from lexgan_workers.formats.feedback_record import FeedbackRecord, create_retraction
from lexgan_workers.messages import Message
from lexgan_workers.storage.deletions import DeletionSet, get_account_id

# The id of the retractions that only make Kafka roll a segment. No post has it.
SEGMENT_ROLL_ID = "lexgan:roll"
TIME_RESOLUTION = timedelta(microseconds=1)
MAX_INCREMENTED_TIME = datetime.max.replace(tzinfo=UTC) - TIME_RESOLUTION
NO_PARTITIONS: frozenset[int] = frozenset()  # Shared, because each empty set takes 200 bytes.


class LoggedRecord(NamedTuple):
    """A feedback record, with the partition and the timestamp that it has in Kafka.

    `foreign_key` is its Kafka key, if another producer chose one that is not `record.topic_key`.
    """

    record: FeedbackRecord
    partition: int
    timestamp_ms: int
    foreign_key: bytes | None = None


@dataclass(slots=True)
class PartitionTimes:
    """The timestamps of a partition's last record, and of its last record that replaced a review."""

    last_append_ms: int = 0
    last_replacement_ms: int = 0


@dataclass(slots=True)
class _KeyState:
    """One key's records.

    Attributes:
        records_by_partition: The latest record in each partition that has one.
        stale_partitions: The partitions in which a review with an earlier time follows that record.
        sequence_number: The value of `FeedbackLog.record_count` after the key's last record.
    """

    records_by_partition: dict[int, FeedbackRecord] = field(default_factory=dict)
    stale_partitions: frozenset[int] = NO_PARTITIONS
    sequence_number: int = 0

    @property
    def partition(self) -> int:
        """The partition of the applicable record. Of records with equal times, a retraction applies."""
        records = self.records_by_partition.items()
        return max((record.created_at, not record.label, partition) for partition, record in records)[-1]

    @property
    def record(self) -> FeedbackRecord:
        return self.records_by_partition[self.partition]

    @property
    def review_partitions(self) -> frozenset[int]:
        """The partitions in which compaction would keep a review."""
        records = self.records_by_partition.items()
        return self.stale_partitions | {partition for partition, record in records if record.label}

    @property
    def repair_partitions(self) -> frozenset[int]:
        """The partitions that need a copy of `record`, or compaction would keep the wrong label or text."""
        if has_post_text(self.record):
            return self.stale_partitions & {self.partition}
        records = self.records_by_partition.items()
        return self.stale_partitions | {partition for partition, record in records if has_post_text(record)}

    def add_record(self, record: FeedbackRecord, partition: int) -> None:
        previous_record = self.records_by_partition.get(partition, record)
        if record.created_at < previous_record.created_at:
            if record.label:
                self.stale_partitions |= {partition}
                return
            record = replace(record, created_at=previous_record.created_at)
        self.records_by_partition[partition] = record
        self.stale_partitions = (self.stale_partitions - {partition}) or NO_PARTITIONS


def get_time_after(timestamp: datetime) -> datetime:
    return min(timestamp, MAX_INCREMENTED_TIME) + TIME_RESOLUTION


class FeedbackLog:
    """Each key's applicable record: the one with the latest `created_at`, in any partition.

    Producers' partitioners differ, so one key can be in several partitions, and compaction works on each
    separately. A retraction also cancels the earlier records of its own partition if their clock was ahead.
    """

    def __init__(self) -> None:
        self.record_count = 0
        self.times_by_partition: dict[int, PartitionTimes] = {}
        self._states_by_key: dict[str, _KeyState] = {}  # In order of `sequence_number`.
        self._secondary_keys_by_post_id: dict[str, set[str]] = {}  # The keys that differ from the id.
        # The keys for which compaction would keep a review that no longer applies.
        self._inconsistent_keys: set[str] = set()
        # For the keys with a `foreign_key`: each partition and Kafka key under which compaction keeps text.
        self._text_locations_by_key: dict[str, set[tuple[int, bytes]]] = {}

    def get_record(self, key: str) -> FeedbackRecord | None:
        state = self._states_by_key.get(key)
        return state.record if state else None

    def get_records(self) -> dict[str, FeedbackRecord]:
        """Return the applicable record of each key, including retractions."""
        return {key: state.record for key, state in self._states_by_key.items()}

    def get_next_timestamp(self, key: str) -> datetime:
        """Return the current time, or a later one if needed to supersede the record of `key`."""
        now = datetime.now(UTC)
        record = self.get_record(key)
        return max(now, get_time_after(record.created_at)) if record else now

    def add_record(self, logged_record: LoggedRecord) -> None:
        """Add the next record of its partition."""
        record, partition, timestamp_ms, foreign_key = logged_record
        partition_times = self.times_by_partition.setdefault(partition, PartitionTimes())
        partition_times.last_append_ms = timestamp_ms
        if record.topic_key == SEGMENT_ROLL_ID:
            return
        state = self._states_by_key.pop(record.topic_key, None) or _KeyState()
        self._states_by_key[record.topic_key] = state
        if record.key:
            self._secondary_keys_by_post_id.setdefault(record.id, set()).add(record.key)
        self.record_count += 1
        state.sequence_number = self.record_count
        has_text_locations = record.topic_key in self._text_locations_by_key
        if partition in state.review_partitions or has_text_locations:
            partition_times.last_replacement_ms = timestamp_ms
        if foreign_key or has_text_locations:
            self._update_text_locations(logged_record, state.records_by_partition.get(partition))
        state.add_record(record, partition)
        if state.repair_partitions:
            self._inconsistent_keys.add(record.topic_key)
        else:
            self._inconsistent_keys.discard(record.topic_key)

    def discard_text(self, key: str) -> None:
        """Free the text of a review that no longer applies. A deletion must still find it on the topic."""
        state = self._states_by_key[key]
        if (record := state.record).text:
            state.records_by_partition[state.partition] = replace(
                record, text="", story=get_story_key(record)
            )

    def remove_retractions(self, cutoff_time: datetime) -> None:
        """Forget the retractions before `cutoff_time` that have no review left to overwrite."""
        for key, state in list(self._states_by_key.items()):
            records = state.records_by_partition.values()
            is_expired = all(not record.label and record.created_at < cutoff_time for record in records)
            if is_expired and not state.stale_partitions and key not in self._text_locations_by_key:
                del self._states_by_key[key]
        self._secondary_keys_by_post_id = {
            post_id: keys
            for post_id, keys in self._secondary_keys_by_post_id.items()
            if not self._states_by_key.keys().isdisjoint(keys)
        }

    def get_records_since(self, record_count: int) -> list[FeedbackRecord]:
        """Return the applicable record of each key with a record after the first `record_count`, in order."""
        new_states = takewhile(
            lambda state: state.sequence_number > record_count, reversed(self._states_by_key.values())
        )
        return [state.record for state in new_states][::-1]

    def find_deleted_reviews(self, deletions: DeletionSet) -> list[FeedbackRecord]:
        """Return the reviews, of any age, that have the text of a post which `deletions` matches."""
        candidate_keys = {
            key
            for post_id in deletions.notices_by_post_id
            for key in (post_id, *self._secondary_keys_by_post_id.get(post_id, ()))
            if key in self._states_by_key
        }
        if account_ids := deletions.notices_by_account_id:
            candidate_keys.update(
                key
                for key, state in self._states_by_key.items()
                for record in state.records_by_partition.values()
                if get_account_id(record.id, record.author_id) in account_ids
            )
        records = (self._states_by_key[key].record for key in candidate_keys)
        return [
            record
            for record in records
            if has_post_text(record) and deletions.matches(get_reviewed_post(record))
        ]

    def create_replacements(self, records: Iterable[FeedbackRecord]) -> list[Message]:
        """Return a copy of each of `records` for every partition that holds a review with its key.

        A record whose key has no review on the topic gets one message, in the key's default partition.
        """
        messages = []
        for record in records:
            state = self._states_by_key.get(record.topic_key)
            partitions = state.review_partitions if state else ()
            messages += [record.to_message(partition) for partition in partitions or [None]]
        return messages

    def create_retractions(self, keys: Iterable[str], reviewer: str) -> list[Message]:
        """Return the messages that retract the reviews with `keys`."""
        return self.create_replacements(
            create_retraction(key, reviewer, self.get_next_timestamp(key)) for key in keys
        )

    def create_repairs(self) -> list[Message]:
        """Return copies of applicable records, for the partitions where compaction would keep another."""
        messages = []
        for key in self._inconsistent_keys:
            state = self._states_by_key[key]
            if state.record.text or not has_post_text(state.record):
                messages += [state.record.to_message(partition) for partition in state.repair_partitions]
        for key, locations in self._text_locations_by_key.items():
            if not has_post_text(record := self._states_by_key[key].record):
                messages += [
                    replace(record.to_message(partition), key=kafka_key) for partition, kafka_key in locations
                ]
        return messages

    def _update_text_locations(self, logged_record: LoggedRecord, previous: FeedbackRecord | None) -> None:
        """Track the text that `logged_record` adds or overwrites. `previous` precedes it in its partition."""
        record, partition, _, foreign_key = logged_record
        default_key = record.topic_key.encode()
        locations = self._text_locations_by_key.pop(record.topic_key, set())
        if foreign_key and previous and has_post_text(previous):
            locations.add((partition, default_key))
        if not has_post_text(record):
            locations.discard((partition, foreign_key or default_key))
        elif foreign_key:
            locations.add((partition, foreign_key))
        if locations:
            self._text_locations_by_key[record.topic_key] = locations
