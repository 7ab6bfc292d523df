"""The thread that consumes the claims topic and applies it to a replica's moderator."""

from collections.abc import Callable, Sequence

from kafka.consumer.fetcher import ConsumerRecord

from lexgan.datasets.claims import Claim
from lexgan_workers.claims.table import ClaimTable
from lexgan_workers.kafka.table_consumer import TableConsumer
from lexgan_workers.settings import Settings


class ClaimConsumer(TableConsumer):
    """Calls `set_claims` with all current claims after each change."""

    def __init__(self, settings: Settings, set_claims: Callable[[Sequence[Claim]], None]) -> None:
        super().__init__("claims", settings, settings.claims_topic)
        self._table = ClaimTable()
        self._set_claims = set_claims

    def update_table(self, records: Sequence[ConsumerRecord]) -> bool:
        self._table.apply_records(records)
        return bool(records)

    def apply_table(self) -> None:
        self._set_claims(self._table.get_claims())
