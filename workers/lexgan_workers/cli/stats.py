"""The command that reports the statistics."""

from lexgan_workers.cli.options import JsonOption


def stats(as_json: JsonOption = False) -> None:
    """Report precision, recall, backlog and spreading stories.

    The values are those of GET /v1/stats, but are read from Kafka, so no replica needs to be running.
    """
    from msgspec.json import encode as encode_json

    from lexgan_workers.commands.stats import print_stats, read_stats
    from lexgan_workers.settings import load_settings

    report = read_stats(load_settings())
    if as_json:
        print(encode_json(report).decode())
    else:
        print_stats(report)
