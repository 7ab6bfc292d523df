"""Terminal output: highlighted verdicts, error messages and reports of rejected records.

Rich is imported inside the functions that use it, because `lexgan --help` and the stream import this module.
"""

import re
import sys
from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from lexgan.feeds.files import Rejection
    from lexgan.inference.verdict import Verdict

EXIT_SUCCESS = 0
EXIT_PARTIAL_FAILURE = 1  # the command finished, but rejected some of its input
EXIT_FAILURE = 2

EVIDENCE_STYLE = "bold red"
CLAIM_STYLE = "cyan"
SUSPICION_STYLE = "underline on grey23"
_SUSPICION_HIGHLIGHT_THRESHOLD = 0.5
_DECISION_STYLES = {"flagged": "bold red", "anomalous": "bold yellow", "passed": "green"}

# The flag or environment variable that sets each Python parameter that the library's messages name.
COMMAND_LINE_NAMES = {
    "id_path": "LEXGAN_ID_PATH",
    "text_path": "LEXGAN_TEXT_PATH",
    "rumor_label": "--rumor-label",
    "vectors": "--vectors",
    "replicas": "--replicas",
    "max_replicas": "--max-replicas",
}
_BACKTICKED_NAME_PATTERN = re.compile(r"`(\w+)`")

# C0 and C1 control characters, line and paragraph separators, and bidirectional overrides and isolates.
_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def sanitize_terminal_text(text: str) -> str:
    """Replace each control character in `text` with one character, so that token offsets stay valid.

    Whitespace becomes a space, so that a post can't forge the next verdict's line. The rest become U+FFFD.
    """
    return _CONTROL_CHARACTER_PATTERN.sub(lambda match: " " if match[0].isspace() else "\ufffd", text)


def translate_parameter_names(message: str) -> str:
    """Replace the library's backticked parameter names in `message` with flags and environment variables."""
    return _BACKTICKED_NAME_PATTERN.sub(lambda match: COMMAND_LINE_NAMES.get(match[1], match[0]), message)


def print_error(message: str) -> None:
    """Print `message` on standard error after the program name, with parameter names translated."""
    print(f"lexgan: {translate_parameter_names(message)}", file=sys.stderr)


def print_verdict(console: Console, verdict: Verdict) -> None:
    """Print the decision, score and id, the text with its explanation highlighted, and any matched claim."""
    from rich.text import Text

    score = verdict.anomaly_score if verdict.rumor_score is None else verdict.rumor_score
    if verdict.claim:
        score = verdict.claim.score
    heading = Text.assemble(
        (f"{verdict.decision:<9} {score:.2f}", _DECISION_STYLES[verdict.decision]),
        (f"  {sanitize_terminal_text(verdict.id)}", "dim"),
    )
    text = Text(sanitize_terminal_text(verdict.text))
    for word in verdict.claim.words if verdict.claim else ():
        text.stylize(CLAIM_STYLE, word.start, word.end)
    for token in verdict.tokens:
        if token.evidence > 0:
            text.stylize(EVIDENCE_STYLE, token.start, token.end)
        if token.suspicion > _SUSPICION_HIGHLIGHT_THRESHOLD:
            text.stylize(SUSPICION_STYLE, token.start, token.end)
    output = Text.assemble(heading, "\n  ", text)
    if claim := verdict.claim:
        citation = " ".join(filter(None, [claim.text, claim.rating and f"({claim.rating})", claim.url]))
        output.append(f"\n  repeats the claim: {sanitize_terminal_text(citation)}", CLAIM_STYLE)
    console.print(output, soft_wrap=True)


def format_decision_summary(decision_counts: Counter[str], skipped_count: int) -> Text:
    """Return a line with the count of each decision and, if any post was flagged, a highlighting key."""
    from rich.text import Text

    counts = [f"{decision_counts[decision]:,} {decision}" for decision in _DECISION_STYLES]
    if skipped_count:
        counts.append(f"{skipped_count:,} skipped with no text")
    summary = Text(f"{', '.join(counts)}.")
    if decision_counts["flagged"]:
        summary += Text.assemble(
            " Key: ", ("evidence", EVIDENCE_STYLE), ", ", ("suspicious", SUSPICION_STYLE)
        )
    return summary


class RejectionReporter:
    """A `reject` callback that prints each rejected record or file on standard error and counts it."""

    def __init__(self) -> None:
        self.rejection_count = 0

    def __call__(self, rejection: Rejection | Exception) -> None:
        self.rejection_count += 1
        print_error(sanitize_terminal_text(str(rejection)))

    @property
    def exit_status(self) -> int:
        return EXIT_PARTIAL_FAILURE if self.rejection_count else EXIT_SUCCESS
