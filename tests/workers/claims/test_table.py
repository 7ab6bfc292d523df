from types import SimpleNamespace

from lexgan import Claim
from lexgan_workers.claims.table import ClaimTable, encode_claim, encode_claim_removal
from lexgan_workers.messages import Message

CLAIM = Claim("a", "Wind turbines cause miscarriages.", "Do they?", "https://checks.example/a", "False")


def create_record(message, partition=0, timestamp=0):
    return SimpleNamespace(
        key=message.key, value=message.value, partition=partition, offset=0, timestamp=timestamp
    )


def get_claims(*records):
    table = ClaimTable()
    table.apply_records(records)
    return table.get_claims()


def test_a_claim_round_trips_and_an_unreadable_record_is_skipped():
    assert get_claims(create_record(Message(b"b", b"not JSON")), create_record(encode_claim(CLAIM))) == [
        CLAIM
    ]


def test_offset_order_decides_within_a_partition_despite_clock_skew():
    removal = create_record(encode_claim_removal("a"), timestamp=1)

    assert get_claims(create_record(encode_claim(CLAIM), timestamp=2), removal) == []


def test_a_later_removal_in_another_partition_applies_in_either_read_order():
    addition = create_record(encode_claim(CLAIM), partition=0, timestamp=1)
    removal = create_record(encode_claim_removal("a"), partition=1, timestamp=2)

    assert get_claims(addition, removal) == get_claims(removal, addition) == []


def test_a_tombstone_removes_the_claim():
    assert get_claims(create_record(encode_claim(CLAIM)), create_record(Message(b"a", None))) == []
