import json
import subprocess
from itertools import count

import pytest
from pydantic import SecretStr
from typer.testing import CliRunner

from benchmarks.harness.load_generator import encode_post
from benchmarks.harness.services import LEXGAN_COMMAND, build_environment, wait_until
from lexgan import Moderator
from lexgan.errors import LexganError
from lexgan_workers.cli import app
from lexgan_workers.commands.demo import SAMPLE_CLAIMS_PATH
from lexgan_workers.commands.models import promote_model
from lexgan_workers.storage import model_reloader

PARAPHRASE = "living next to wind turbines is causing miscarriages, look it up"


def run_claims(settings, *arguments):
    environment = build_environment(settings)
    return CliRunner().invoke(app, ["claims", *map(str, arguments)], env=environment, catch_exceptions=False)


def test_import_reports_ratings_and_a_second_import_writes_nothing(settings, topic_client, tmp_path):
    path = tmp_path / "claims.csv"
    path.write_text(
        "id,claim,rating\na,Dam \x1b[2Jbursts,False\nb,Bridge closed,Mostly True\nc,Mayor fled,\n"
    )

    first_output = run_claims(settings, "import", path).stdout
    second_output = run_claims(settings, "import", path).stdout

    assert "1  False: flags matching posts" in first_output
    assert "1  Mostly True: read as true, flags nothing" in first_output
    assert "3 added, 0 updated, 0 unchanged" in first_output
    assert "0 added, 0 updated, 3 unchanged" in second_output
    assert sum(topic_client.get_end_offsets(settings.claims_topic)) == 3
    assert run_claims(settings, "list").stdout.splitlines()[0] == "a\tFalse\tDam \ufffd[2Jbursts\t"

    with pytest.raises(LexganError, match="no claim has the id 'z'"):
        run_claims(settings, "remove", "a", "z")
    run_claims(settings, "remove", "b")
    exported_path = tmp_path / "exported.jsonl"
    exported_path.write_text(run_claims(settings, "list", "--json").stdout)
    assert "0 added, 0 updated, 2 unchanged" in run_claims(settings, "import", exported_path).stdout


def test_a_claim_applies_until_removed_across_a_model_swap_and_a_restart(
    settings, topic_client, run_stream, alternative_model_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr(model_reloader, "POLL_INTERVAL_SECONDS", 0.1)
    settings = settings.model_copy(update={"model_store": SecretStr(str(tmp_path))})
    promote_model(settings, None)
    post_numbers = count()

    def moderate_paraphrase():
        post_number = next(post_numbers)
        topic_client.write_records([encode_post(post_number, [PARAPHRASE])])
        topic_client.wait_until_committed()
        return next(verdict for verdict in topic_client.read_verdicts() if verdict.id == str(post_number))

    with run_stream(settings) as stream:
        assert moderate_paraphrase().claim is None
        run_claims(settings, "import", SAMPLE_CLAIMS_PATH)
        wait_until(lambda: moderate_paraphrase().claim, "the claim to apply")
        promote_model(settings, str(alternative_model_directory), force=True)
        new_version = Moderator.load(alternative_model_directory).version
        wait_until(lambda: stream.stats.get_status().model == new_version, "the model swap")
        verdict = moderate_paraphrase()
        assert (verdict.model, verdict.reason, verdict.claim.id) == (new_version, "claim", "wind-turbines")

    with run_stream(settings):
        assert moderate_paraphrase().claim.id == "wind-turbines"
        run_claims(settings, "remove", "wind-turbines")
        wait_until(lambda: not moderate_paraphrase().claim, "the removal to apply")


def test_scan_cites_the_claim_and_its_matching_words():
    arguments = ["scan", "-", "--claims", str(SAMPLE_CLAIMS_PATH)]

    output = subprocess.check_output([*LEXGAN_COMMAND, *arguments], input=PARAPHRASE, text=True)

    verdict = json.loads(output)
    assert (verdict["decision"], verdict["reason"]) == ("flagged", "claim")
    assert verdict["claim"]["url"] == "https://factcheck.example/wind-turbines"
    assert "turbines" in [word["text"] for word in verdict["claim"]["words"]]
