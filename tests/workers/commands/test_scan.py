import gzip
import json
import os
import pty
import select
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from lexgan import Moderator
from lexgan.errors import LexganError
from lexgan_workers.cli import app
from lexgan_workers.commands.scan import MAX_BATCH_POSTS

LEXGAN_EXECUTABLE = Path(sys.executable).with_name("lexgan")
FLAGGED_TEXT = "BREAKING: police confirm gunman holding at least 10 hostages, reports say"
PASSED_TEXT = "had a lovely lunch with my mum today"
ANOMALOUS_TEXT = "صباح الخير يا أصدقائي، أتمنى لكم يوما سعيدا"
TIMEOUT_SECONDS = 120


class ScanResult(NamedTuple):
    exit_status: int
    verdicts: list[dict]
    stderr: str


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_scan(*arguments, **environment):
    result = CliRunner().invoke(app, ["scan", *arguments], env=environment, catch_exceptions=False)
    verdicts = [json.loads(line) for line in result.stdout_bytes.splitlines()]
    return ScanResult(result.exit_code, verdicts, result.stderr)


def write_lines(file_name, *lines):
    Path(file_name).write_text("\n".join(lines), encoding="utf-8")
    return file_name


def test_only_flagged_and_anomalous_posts_are_printed_by_default():
    result = run_scan(write_lines("a.txt", FLAGGED_TEXT, PASSED_TEXT, ANOMALOUS_TEXT))
    decisions = [(verdict["decision"], verdict["text"]) for verdict in result.verdicts]
    assert decisions == [("flagged", FLAGGED_TEXT), ("anomalous", ANOMALOUS_TEXT)]
    assert (result.exit_status, result.stderr) == (0, "")


def test_posts_of_trusted_authors_pass_and_are_printed_only_with_all():
    lines = [
        json.dumps({"id": index, "text": text, "author": "newsroom"})
        for index, text in enumerate([FLAGGED_TEXT, ANOMALOUS_TEXT, PASSED_TEXT])
    ]
    path = write_lines("a.jsonl", *lines)
    assert run_scan(path, LEXGAN_TRUSTED_AUTHORS="newsroom").verdicts == []
    verdicts = run_scan("--all", path, LEXGAN_TRUSTED_AUTHORS="newsroom").verdicts
    assert {verdict["decision"] for verdict in verdicts} == {"passed"}
    assert [verdict.get("trusted") for verdict in verdicts] == [True, True, None]


def test_all_prints_the_moderators_verdicts_in_input_order_across_batches_and_files():
    texts = [f"{(FLAGGED_TEXT, PASSED_TEXT)[index % 2]} {index}" for index in range(4 * MAX_BATCH_POSTS + 10)]
    expected_verdicts = Moderator.load(None).moderate(texts)

    verdicts = run_scan("--all", write_lines("a.txt", *texts[:5]), write_lines("b.txt", *texts[5:])).verdicts

    expected_decisions = [(verdict.text, verdict.decision) for verdict in expected_verdicts]
    expected_scores = [verdict.rumor_score for verdict in expected_verdicts]
    assert [(verdict["text"], verdict["decision"]) for verdict in verdicts] == expected_decisions
    assert [verdict["rumor_score"] for verdict in verdicts] == pytest.approx(expected_scores, abs=1e-3)


def test_invalid_records_and_files_are_reported_and_the_rest_are_scored():
    records = ['{"id": 1, "text": "a"}', "{", '{"limit": {}}', '{"id": 2, "text": "b"}']
    result = run_scan("--all", write_lines("b.csv", "id,body"), write_lines("a.jsonl", *records))
    assert result.exit_status == 1
    assert [verdict["id"] for verdict in result.verdicts] == ["1", "2"]
    assert "can't read b.csv" in result.stderr
    assert "a.jsonl, line 2: the record is not valid JSON" in result.stderr
    assert "hold no text: 1" in result.stderr


def test_the_exit_status_is_2_when_every_record_is_rejected():
    result = run_scan(write_lines("a.jsonl", "{}"))
    assert (result.exit_status, result.verdicts) == (2, [])
    assert "LEXGAN_TEXT_PATH" in result.stderr


def test_the_posts_before_the_end_of_a_truncated_file_are_scored():
    Path("a.gz").write_bytes(gzip.compress(f"{FLAGGED_TEXT}\n".encode() * 2000)[:-9])
    result = run_scan("a.gz")
    assert result.exit_status == 1
    assert result.verdicts
    assert "can't read a.gz" in result.stderr


def test_a_missing_file_fails_the_scan_before_any_scoring():
    with pytest.raises(LexganError, match=r"file not found: b\.txt"):
        run_scan(write_lines("a.txt", FLAGGED_TEXT), "b.txt")


def test_the_model_option_overrides_the_setting():
    with pytest.raises(LexganError, match="from-option"):
        run_scan(write_lines("a.txt", FLAGGED_TEXT), "--model", "from-option", LEXGAN_MODEL="from-setting")


def test_the_text_path_and_copy_fields_settings_apply():
    input_path = write_lines("a.csv", "id,body,by", "1,hello,ann")
    [verdict] = run_scan("--all", input_path, LEXGAN_TEXT_PATH="body", LEXGAN_COPY_FIELDS="by").verdicts
    assert (verdict["text"], verdict["fields"]) == ("hello", {"by": "ann"})


def test_verdicts_are_flushed_while_stdin_is_open_and_a_broken_pipe_exits_silently():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([LEXGAN_EXECUTABLE, "scan", "--all", "-"], bufsize=0, **pipes) as process:
        for post_id in "1", "2":
            process.stdin.write(json.dumps({"id": post_id, "text": FLAGGED_TEXT}).encode() + b"\n")
            assert select.select([process.stdout], [], [], TIMEOUT_SECONDS)[0]
            assert json.loads(process.stdout.readline())["id"] == post_id
        process.stdout.close()
        process.stdin.write(b'{"text": "nobody reads this"}\n')
        assert (process.wait(TIMEOUT_SECONDS), process.stderr.read()) == (0, b"")


def test_terminal_output_has_highlighted_text_and_a_summary():
    controller_fd, terminal_fd = pty.openpty()
    command = [LEXGAN_EXECUTABLE, "scan", write_lines("a.txt", FLAGGED_TEXT, PASSED_TEXT)]
    subprocess.run(command, stdout=terminal_fd, env={"TERM": "xterm"}, check=True, timeout=TIMEOUT_SECONDS)
    output = b""
    while select.select([controller_fd], [], [], 0)[0]:
        output += os.read(controller_fd, 4096)
    os.close(controller_fd)
    os.close(terminal_fd)
    _, text, summary = output.decode().splitlines()
    assert "\x1b[1;" in text
    assert summary.startswith("1 flagged, 0 anomalous, 1 passed.")
