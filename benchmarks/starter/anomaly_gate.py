"""Trains the anomaly gate alone, with each corpus and each language held out, and prints what it diverts.

Every figure is on the holdout half of its set. The gate starts untrained, because the starter's gate has seen
all the data.
"""

import gettext
import gzip
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Annotated

import numpy as np
import typer

from benchmarks.harness.experiments import ExperimentRunner, MetricTable, format_markdown_table
from benchmarks.starter.holdout_split import is_in_holdout_half
from benchmarks.starter.obfuscations import OBFUSCATIONS, TYPO_OBFUSCATION_NAME
from lexgan.datasets import Example, read_examples
from lexgan.datasets.training_data import TrainingData
from lexgan.evaluation.metrics import compute_auroc
from lexgan.inference.scoring import compute_raw_scores
from lexgan.model.artifact import STARTER_DIRECTORY, Model
from lexgan.training.embeddings import WordVectors, load_word_vectors
from lexgan.training.function_words import FUNCTION_WORDS
from lexgan.training.job import prepare_job
from lexgan.training.ngram_gate_phase import NgramGatePhase
from lexgan.training.recipes import DEFAULT_RECIPE

NOTHING = "nothing"
# One run holds out both a corpus of rumor_corpora and a language, which halves the number of runs.
HELD_OUT_PAIRS = (
    ("antivax", "ar"),
    ("coaid", "es"),
    ("constraint", "fr"),
    ("covid_rumor", "de"),
    ("gossipcop", "it"),
    ("politifact", "nl"),
    ("twitter15_16", "pt"),
)
HELD_OUT_EVENT = "germanwings-crash"
EVERYDAY_TEST_STRIDE = 10
OBFUSCATION_NAMES = (TYPO_OBFUSCATION_NAME, "Digits for half of a, e, i, o and s", "Look-alike letters")
CATALOGUE_LANGUAGES = ("de", "id", "it", "nl", "pl", "pt", "ru", "sv", "tr")
CATALOGUE_NAMES = ("apt", "coreutils", "git", "glib20", "gtk30")
# A sentence of about a post's length, without format specifiers, markup or options.
PROSE_PATTERN = re.compile(r"[^%<>_\n=\[/-]{40,160}")


def main(
    data: Annotated[Path, typer.Argument(exists=True, help="The directory of the datasets in docs/data.md.")],
    locales: Annotated[
        Path, typer.Option(help="The gettext catalogues, for languages that the datasets have no tweets in.")
    ] = Path("/usr/share/locale"),
    cache: Annotated[
        Path, typer.Option(help="The directory of cached metrics. Delete it to train again.")
    ] = Path("runs/gate"),
    processes: int = os.cpu_count() or 1,
) -> None:
    """Print the gate's tables as Markdown, running every experiment that is not cached."""
    keys = [(NOTHING, NOTHING), *HELD_OUT_PAIRS]
    results = ExperimentRunner(data, cache, processes).run_experiments(partial(run_experiment, locales), keys)
    english_rows = []
    anomaly_rows = []
    for table in results.values():
        for name, metrics in table.items():
            row = [name, f"{metrics['texts']:,}", f"{metrics['diverted']:.1%}"]
            if "auroc" in metrics:
                anomaly_rows.append([*row, f"{metrics['auroc']:.4f}"])
            else:
                english_rows.append(row)
    print(format_markdown_table("English", ("Set", "Texts", "Diverted"), english_rows))
    header = ("Set", "Texts", "Diverted", "AUROC against everyday tweets")
    print(format_markdown_table("Anomalies", header, anomaly_rows))


def run_experiment(locale_directory: Path, data_directory: Path, corpus: str, language: str) -> MetricTable:
    """Train the gate without `corpus` and `language`, and test it on them.

    If both are `NOTHING`, test it on the sets that never train it.
    """
    model = _train_gate(data_directory, corpus, language)
    everyday_texts = _read_texts(data_directory / "everyday_tweets.jsonl.gz")[::EVERYDAY_TEST_STRIDE]
    anomalies_by_kind = _group_texts(data_directory / "anomalies.jsonl.gz", "kind")
    test_anomalies = {kind: texts[1::2] for kind, texts in anomalies_by_kind.items()}
    if corpus == NOTHING:
        english_sets = {"everyday_tweets": everyday_texts, **_read_evaluation_sets(data_directory)}
        anomaly_sets = test_anomalies | {
            f"{code}, software messages": _read_catalogues(locale_directory, code)
            for code in CATALOGUE_LANGUAGES
        }
    else:
        texts_by_corpus = _group_texts(data_directory / "rumor_corpora.jsonl.gz", "corpus")
        english_sets = {f"{corpus}, held out": texts_by_corpus[corpus]}
        if tweets := test_anomalies.get(f"language_{language}"):
            anomaly_sets = {f"language_{language}, held out": tweets}
        else:
            anomaly_sets = {
                f"{language}, software messages, held out": _read_catalogues(locale_directory, language)
            }

    everyday_scores = _score_holdout_half(model, everyday_texts)
    table: MetricTable = {}
    for name, texts in (english_sets | anomaly_sets).items():
        scores = _score_holdout_half(model, texts)
        if len(scores) == 0:  # this system has no catalogues in the language
            continue
        table[name] = {"texts": len(scores), "diverted": float(np.mean(scores > model.thresholds.anomaly))}
        if name in anomaly_sets:
            true_labels = np.repeat([0, 1], [len(everyday_scores), len(scores)])
            table[name]["auroc"] = compute_auroc(true_labels, np.r_[everyday_scores, scores])
    return table


def _train_gate(data_directory: Path, held_out_corpus: str, held_out_language: str) -> Model:
    """Train on the starter's data, without the test rows, `HELD_OUT_EVENT` and what the arguments name.

    A held-out language is removed from the anomalies, the replies and the function words.
    """
    labelled = [
        post
        for file_name in ("pheme.jsonl", "rumor_corpora.jsonl.gz")
        for post in read_examples(data_directory / file_name)
        if post.event != HELD_OUT_EVENT and post.corpus != held_out_corpus
    ]
    everyday = read_examples(data_directory / "everyday_tweets.jsonl.gz")
    del everyday[::EVERYDAY_TEST_STRIDE]
    replies = [
        Example(row["text"])
        for row in _read_rows(data_directory / "pheme_replies.jsonl.gz")
        if row["event"] != HELD_OUT_EVENT and row["lang"] != held_out_language
    ]
    anomalies = [
        Example(text, kind)
        for kind, texts in _group_texts(data_directory / "anomalies.jsonl.gz", "kind").items()
        if kind != f"language_{held_out_language}"
        for text in texts[::2]
    ]
    training_data = replace(
        TrainingData.from_rumor_examples(labelled),
        everyday=everyday,
        news=read_examples(data_directory / "news_posts.jsonl.gz"),
        unlabelled=replies,
        anomalies=anomalies,
    )
    foreign_languages = [language for language in FUNCTION_WORDS if language != held_out_language]
    phase = partial(NgramGatePhase, foreign_languages=foreign_languages)
    recipe = replace(DEFAULT_RECIPE, phases=(phase,), has_story_memory=False)
    starter_vectors = load_word_vectors(str(STARTER_DIRECTORY))
    vectors_without_gate = WordVectors(starter_vectors.pieces, starter_vectors.table)
    return prepare_job(recipe, training_data, vectors_without_gate, seed=0).train_in_process()


def _read_evaluation_sets(data_directory: Path) -> dict[str, list[str]]:
    """Return the English sets that never train the gate, and obfuscated copies of the Snopes posts."""
    pheme_posts = read_examples(data_directory / "pheme.jsonl")
    snopes_texts = _read_texts(data_directory / "snopes_posts.jsonl.gz")
    rng = Random(0)
    return {
        **_group_texts(data_directory / "evaluation_posts.jsonl.gz", "corpus"),
        HELD_OUT_EVENT: [post.text for post in pheme_posts if post.event == HELD_OUT_EVENT],
        "snopes_posts": snopes_texts,
        **{
            f"snopes_posts: {name.lower()}": [OBFUSCATIONS[name](text, rng) for text in snopes_texts]
            for name in OBFUSCATION_NAMES
        },
    }


def _read_catalogues(locale_directory: Path, language: str) -> list[str]:
    """Return the translated messages in `language` that match `PROSE_PATTERN`."""
    messages: set[str] = set()
    for name in CATALOGUE_NAMES:
        translations = gettext.translation(name, locale_directory, [language], fallback=True)
        catalogue = getattr(translations, "_catalog", {})  # gettext has no public way to list messages
        messages.update(
            text for key, text in catalogue.items() if text != key and PROSE_PATTERN.fullmatch(text)
        )
    return sorted(messages)


def _score_holdout_half(model: Model, texts: Iterable[str]) -> np.ndarray:
    _, anomaly_scores = compute_raw_scores(model, list(filter(is_in_holdout_half, texts)))
    return anomaly_scores


def _read_rows(path: Path) -> list[dict[str, str]]:
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


def _read_texts(path: Path) -> list[str]:
    return [example.text for example in read_examples(path)]


def _group_texts(path: Path, column: str) -> dict[str, list[str]]:
    texts_by_value = defaultdict(list)
    for row in _read_rows(path):
        texts_by_value[row[column]].append(row["text"])
    return texts_by_value


if __name__ == "__main__":
    typer.run(main)
