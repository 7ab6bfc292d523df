import json

from typer.testing import CliRunner

from lexgan.errors import LexganError
from lexgan_workers.cli import app
from lexgan_workers.commands import train


def write_csv(path, *rows):
    path.write_text("\n".join(["text,label", *rows]))
    return str(path)


def test_train_and_evaluate_use_every_value_of_a_repeated_option(tmp_path, monkeypatch):
    def stop_before_training(_recipe, training_data, *_):
        captured_data.append(training_data)
        raise LexganError("stopped")

    captured_data = []
    monkeypatch.setattr(train, "prepare_job", stop_before_training)
    data_path = write_csv(tmp_path / "data.csv", "one post,false", "two posts,unverified", "six posts,true")
    second_path = write_csv(tmp_path / "second.csv", "ten posts,false")
    label_options = ["--rumor-label", "false", "--rumor-label", "unverified"]
    file_options = [
        f"--{option}={write_csv(tmp_path / f'{option}{index}.csv', f'{option} {index},spam')}"
        for option in ("everyday", "news", "unlabelled", "anomalies")
        for index in range(2)
    ]

    CliRunner().invoke(
        app, ["train", data_path, second_path, *label_options, *file_options, f"--out={tmp_path}/model"]
    )
    evaluation = CliRunner().invoke(app, ["evaluate", data_path, *label_options, "--json"])

    [training_data] = captured_data
    assert training_data.labels == [1, 1, 0, 1]
    assert [example.corpus for example in training_data.labelled] == [data_path] * 3 + [second_path]
    for option in ("everyday", "news", "unlabelled", "anomalies"):
        assert [example.text for example in getattr(training_data, option)] == [f"{option} 0", f"{option} 1"]
    assert [sum(row) for row in json.loads(evaluation.stdout)["confusion"]] == [1, 2]
