import io

import pytest
from rich.console import Console
from rich.text import Text

from lexgan.feeds.files import Rejection
from lexgan.inference.verdict import VERDICT_SCHEMA_VERSION, Token, Verdict
from lexgan_workers.console_output import RejectionReporter, print_verdict, translate_parameter_names


def render_verdict(text, tokens=(), post_id="1"):
    verdict = Verdict(
        schema=VERDICT_SCHEMA_VERSION,
        id=post_id,
        decision="flagged",
        rumor_score=0.9,
        anomaly_score=0.1,
        text=text,
        tokens=tokens,
        story="s",
        model="m",
    )
    output = io.StringIO()
    print_verdict(Console(file=output, force_terminal=True, color_system="256", no_color=False), verdict)
    return output.getvalue()


def test_evidence_and_suspicious_tokens_get_different_styles_after_control_characters():
    tokens = (
        Token("gunman", 4, 10, 2.0, 0.1),
        Token("teapot", 11, 17, -0.5, 0.9),
        Token("ok", 18, 20, 0.0, 0.1),
    )
    line = Text.from_ansi(render_verdict("\r\x08👩\tgunman teapot ok", tokens)).split()[1]
    styles = {line.plain[span.start : span.end]: span.style for span in line.spans}
    assert styles.keys() == {"gunman", "teapot"}
    assert styles["gunman"].bold and not styles["gunman"].underline
    assert styles["teapot"].underline and not styles["teapot"].bold


def test_control_characters_and_markup_in_a_post_are_not_interpreted():
    output = render_verdict("\x1b]0;title\x07\x9b2J\u202e [blink]a[/] :smile:\npassed", post_id="\x1b[2J")
    assert output.splitlines()[1:] == ["  �]0;title��2J� [blink]a[/] :smile: passed"]
    assert "\x1b[2J" not in output


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("name it with `rumor_label`", "name it with --rumor-label"),
        ("set `text_path` or `id_path`", "set LEXGAN_TEXT_PATH or LEXGAN_ID_PATH"),
        ("install the `train` extra", "install the `train` extra"),
        ("the vectors in text_path", "the vectors in text_path"),
    ],
)
def test_only_known_backticked_parameter_names_are_translated(message, expected):
    assert translate_parameter_names(message) == expected


def test_a_rejection_is_sanitized_translated_and_counted(capsys):
    reporter = RejectionReporter()
    assert reporter.exit_status == 0

    reporter(Rejection("\x1b.jsonl", 3, "check `id_path`"))

    assert capsys.readouterr().err == "lexgan: �.jsonl, line 3: check LEXGAN_ID_PATH\n"
    assert (reporter.rejection_count, reporter.exit_status) == (1, 1)
