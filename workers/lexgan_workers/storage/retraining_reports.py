"""Reports of retraining runs, stored as JSON in the model store. A report contains no post text."""

from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import Struct, field

from lexgan.model.artifact import encode_indented_json
from lexgan.retraining.check_result import CheckResult
from lexgan_workers.background_thread import RetryingThread
from lexgan_workers.console_output import sanitize_terminal_text
from lexgan_workers.settings import Settings
from lexgan_workers.storage.object_store import ObjectStore, StoreError, open_object_store

# Reports store these values, so they can't be renamed. docs/retraining.md defines them.
RetrainingOutcome = Literal[
    "promoted", "awaiting approval", "pinned", "overtaken", "refused", "too little", "nothing new", "failed"
]
REPORTS_DIRECTORY = "reports"
POLL_INTERVAL_SECONDS = 60
SUMMARY_TEMPLATES: dict[RetrainingOutcome, str] = {
    "promoted": "Model {candidate} is live, in place of {live}.",
    "awaiting approval": "Model {candidate} has passed. `lexgan models promote {candidate}` makes it live.",
    "pinned": "Model {candidate} has passed, but a rollback has pinned {live}.",
    "overtaken": "Model {candidate} has passed, but {live} was replaced during the run.",
    "refused": "Model {candidate} has not passed, and {live} stays live.",
    "too little": "There is too little data to train and evaluate a candidate. Model {live} stays live.",
    "nothing new": "An earlier run has tried the same reviews. Model {live} stays live.",
    "failed": "The run has failed, and {live} stays live.",
}


class RetrainingReport(Struct, frozen=True, kw_only=True):
    """The result of one retraining run. `inputs_digest` identifies the reviews and the base data."""

    format: Literal[1] = 1
    outcome: RetrainingOutcome
    live_version: str = field(name="live")
    candidate_version: str | None = field(name="candidate", default=None)
    inputs_digest: str = field(name="inputs")
    checks: list[CheckResult]
    written_at: datetime = field(name="written", default_factory=lambda: datetime.now(UTC))

    def __str__(self) -> str:
        check_lines = [_format_check_result(check) for check in self.checks]
        template = SUMMARY_TEMPLATES[self.outcome]
        summary = template.format(live=self.live_version, candidate=self.candidate_version)
        return "\n".join([*check_lines, summary])


def _format_check_result(check: CheckResult) -> str:
    status = "ok" if check.passed else "FAIL"
    return sanitize_terminal_text(f"{status:4}  {check.name}: {check.finding}")


def write_report(object_store: ObjectStore, report: RetrainingReport) -> str:
    """Write `report` with the current time as `written_at`, and return its path in the store."""
    report = msgspec.structs.replace(report, written_at=datetime.now(UTC))
    file_name = f"{report.written_at:%Y%m%dT%H%M%S.%fZ}-{report.inputs_digest}.json"
    object_store.write_file(REPORTS_DIRECTORY, file_name, encode_indented_json(report))
    return f"{REPORTS_DIRECTORY}/{file_name}"


def has_tried_inputs(object_store: ObjectStore, inputs_digest: str, live_version: str) -> bool:
    """Return whether a candidate trained on these inputs was compared with `live_version`, or became it.

    A run whose promotion was blocked by a pin does not count.
    """
    file_names = _list_report_names(object_store)
    reports = (_read_report(object_store, name) for name in file_names if inputs_digest in name)
    return any(
        live_version in (report.live_version, report.candidate_version)
        for report in reports
        if report.candidate_version and report.outcome != "pinned"
    )


def find_candidate_report(object_store: ObjectStore, version: str) -> RetrainingReport | None:
    """Return the latest report whose candidate is `version`, or None if retraining did not create it."""
    reports = (_read_report(object_store, name) for name in reversed(_list_report_names(object_store)))
    return next((report for report in reports if report.candidate_version == version), None)


def _list_report_names(object_store: ObjectStore) -> list[str]:
    """Return the reports' file names, oldest first."""
    return [name for name in object_store.list_names(REPORTS_DIRECTORY) if name.endswith(".json")]


def _read_report(object_store: ObjectStore, file_name: str) -> RetrainingReport:
    path = f"{REPORTS_DIRECTORY}/{file_name}"
    try:
        return msgspec.json.decode(object_store.read_file(path), type=RetrainingReport)
    except msgspec.DecodeError as error:
        raise StoreError(f"the model store's {path} can't be read ({error}): delete it") from None


class ReportReader(RetryingThread):
    """Polls the model store for `latest_report`, which the metrics endpoint reads."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("reports")
        self._object_store = open_object_store(settings)
        self.latest_report: RetrainingReport | None = None

    def run_until_stopped(self) -> None:
        while self._object_store and not self.stop_requested.is_set():
            if report_names := _list_report_names(self._object_store):
                self.latest_report = _read_report(self._object_store, report_names[-1])
            self.stop_requested.wait(POLL_INTERVAL_SECONDS)

    def handle_error(self, error: Exception) -> None:
        """Log `error`, and wait for a full poll interval before the retry."""
        super().handle_error(error)
        self.stop_requested.wait(POLL_INTERVAL_SECONDS)
