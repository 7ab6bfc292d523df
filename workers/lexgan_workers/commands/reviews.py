"""`lexgan reviews export`: writes the review history as CSV or JSON Lines."""

import csv
import re
from collections.abc import Iterator
from itertools import batched
from typing import Literal, TextIO

import msgspec

from lexgan_workers.console_output import sanitize_terminal_text
from lexgan_workers.reviews.history import ITERATION_BATCH_SIZE, HistoryFilter, ReviewHistory
from lexgan_workers.reviews.history_entries import HistoryEntry, create_history_entries

# A spreadsheet evaluates a cell that starts with an operator, also in its full-width form.
_FORMULA_PATTERN = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20]")


def export_reviews(
    history: ReviewHistory,
    history_filter: HistoryFilter,
    file_format: Literal["csv", "jsonl"],
    output: TextIO,
) -> None:
    """Write the events that match `history_filter` to `output`, newest first."""
    entries = _iterate_entries(history, history_filter)
    if file_format == "jsonl":
        output.writelines(f"{msgspec.json.encode(entry).decode()}\n" for entry in entries)
    else:
        writer = csv.writer(output, quoting=csv.QUOTE_NOTNULL)
        writer.writerow(field.encode_name for field in msgspec.structs.fields(HistoryEntry))
        writer.writerows(map(_format_cell, msgspec.to_builtins(entry).values()) for entry in entries)


def _iterate_entries(history: ReviewHistory, history_filter: HistoryFilter) -> Iterator[HistoryEntry]:
    for events in batched(history.iterate_events(history_filter), ITERATION_BATCH_SIZE, strict=False):
        yield from create_history_entries(history, events)


def _format_cell(value: str | None) -> str | None:
    """Replace control characters, and prefix an apostrophe to what a spreadsheet would take for a formula."""
    if value is None:
        return None
    cell = sanitize_terminal_text(value)
    return f"'{cell}" if _FORMULA_PATTERN.match(cell) else cell
