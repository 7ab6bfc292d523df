"""A short run of the fault schedule in benchmarks/stream/faults.py."""

from benchmarks.harness.services import listen_without_responding
from benchmarks.stream import faults


def test_each_fault_once_loses_and_duplicates_no_verdict(services, texts):
    settings = services.create_settings(**faults.FAST_RECOVERY_SETTINGS)

    report = faults.run_fault_schedule(services, settings, texts, faults.FAULTS, posts_per_second=100)

    assert (report.lost_count, report.duplicate_count, report.mismatch_count) == (0, 0, 0)
    assert report.aborted_write_count > 0


def test_delivery_check_reports_duplicates_without_transactions(services, texts):
    schedule = [faults.kill_replica_between_publish_and_commit]
    # This also covers the start of `serve` with an unresponsive bootstrap address, without another Ray.
    with listen_without_responding() as unresponsive_address:
        settings = services.create_settings(
            kafka_servers=(unresponsive_address, services.kafka.address, services.kafka.address),
            delivery="at-least-once",
            **faults.FAST_RECOVERY_SETTINGS,
        )

        report = faults.run_fault_schedule(services, settings, texts, schedule, posts_per_second=100)

    assert report.duplicate_count > 0
    assert (report.lost_count, report.mismatch_count) == (0, 0)
