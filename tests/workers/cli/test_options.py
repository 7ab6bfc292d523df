from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from lexgan_workers.cli import app
from lexgan_workers.cli.options import parse_fraction, parse_ip_address, parse_timestamp


def test_a_fraction_may_be_a_percentage():
    assert parse_fraction("2%") == parse_fraction("0.02") == 0.02


def test_a_timestamp_is_in_utc_unless_it_has_an_offset():
    expected = datetime(2027, 1, 4, 9, 30, tzinfo=UTC)
    assert parse_timestamp("2027-01-04T09:30") == parse_timestamp("2027-01-04T10:30+01:00") == expected


def test_localhost_is_the_loopback_address():
    assert parse_ip_address("localhost") == "127.0.0.1"


@pytest.mark.parametrize(
    ("command_line", "expected_error"),
    [
        ("evaluate a.csv --prevalence few", "'--prevalence': 'few' is not a number"),
        ("evaluate a.csv --review-share 100%", "'--review-share': 100% is not between 0 and 1"),
        ("backtest model --since yesterday", "'--since': 'yesterday' is not an ISO 8601 timestamp"),
        ("serve --host nowhere", "'--host': 'nowhere' is not an IP address"),
        ("retrain --teacher model", "only --workers and --device apply without DATA"),
        ("revoke", "--reviewer, --since or --until"),
    ],
)
def test_invalid_usage_exits_with_status_2_and_names_the_option(command_line, expected_error):
    result = CliRunner().invoke(app, command_line, catch_exceptions=False)
    assert result.exit_code == 2
    assert expected_error in result.stderr
