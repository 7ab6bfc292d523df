"""The arguments and options that several commands share, and the parsers of option values."""

from datetime import UTC, datetime
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option


def parse_fraction(text: str) -> float:
    """Parse a fraction such as `0.02` or a percentage such as `2%`, which must be in (0, 1)."""
    divisor = 100 if text.endswith("%") else 1
    try:
        fraction = float(text.removesuffix("%")) / divisor
    except ValueError:
        raise BadParameter(f"{text!r} is not a number: write 0.02 or 2%") from None
    if not 0 < fraction < 1:
        raise BadParameter(f"{text} is not between 0 and 1: write 0.02 or 2%")
    return fraction


def parse_timestamp(text: str) -> datetime:
    """Parse an ISO 8601 timestamp, which is in UTC unless it has an offset."""
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        raise BadParameter(f"{text!r} is not an ISO 8601 timestamp such as 2027-01-04T09:30") from None
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def parse_ip_address(text: str) -> str:
    """Return the canonical form of an IPv4 or IPv6 address, or of `localhost`."""
    try:
        return str(ip_address(text.replace("localhost", "127.0.0.1")))
    except ValueError:
        raise BadParameter(f"{text!r} is not an IP address") from None


DataArgument = Annotated[
    list[Path], Argument(metavar="DATA", help="Labelled posts, PHEME's directory, or gene sequences.")
]
ModelOption = Annotated[
    Path | None,
    Option(
        "--model",
        metavar="DIRECTORY",
        help="Model to use. Default: the live model, LEXGAN_MODEL or the starter.",
    ),
]
OutputDirectoryOption = Annotated[
    Path, Option("--out", metavar="DIRECTORY", help="Model directory to create.")
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON object.")]

RecipeOption = Annotated[
    Literal["default", "paper"], Option("--recipe", metavar="default|paper", help="Recipe for posts.")
]
WorkerCountOption = Annotated[int, Option("--workers", metavar="N", min=1, help="Data-parallel workers.")]
DeviceOption = Annotated[
    Literal["auto", "cpu", "gpu"],
    Option("--device", metavar="auto|cpu|gpu", help="auto uses GPUs if each worker can use one."),
]
SeedOption = Annotated[int, Option("--seed", metavar="N", min=0, help="Random seed.")]
VectorsOption = Annotated[
    str | None,
    Option("--vectors", metavar="SOURCE", help="Model directory, GloVe file or BERT-style hub model."),
]
RumorLabelOption = Annotated[
    list[str] | None, Option("--rumor-label", metavar="LABEL", help="Label that means rumor. Repeatable.")
]
EverydayOption = Annotated[
    list[Path] | None, Option("--everyday", metavar="FILE", help="Ordinary posts, as non-rumors. Repeatable.")
]
NewsOption = Annotated[
    list[Path] | None, Option("--news", metavar="FILE", help="Ordinary news, as non-rumors. Repeatable.")
]
UnlabelledOption = Annotated[
    list[Path] | None, Option("--unlabelled", metavar="FILE", help="A sample of your feed. Repeatable.")
]
AnomaliesOption = Annotated[
    list[Path] | None, Option("--anomalies", metavar="FILE", help="Anomalies, labelled by kind. Repeatable.")
]
TeacherOption = Annotated[
    str | None,
    Option("--teacher", metavar="MODEL", help="Transformer to distil: hub name or directory."),
]

SinceOption = Annotated[
    datetime | None,
    Option("--since", metavar="TIME", parser=parse_timestamp, help="Period start: ISO 8601, UTC by default."),
]
UntilOption = Annotated[
    datetime | None, Option("--until", metavar="TIME", parser=parse_timestamp, help="Period end.")
]
