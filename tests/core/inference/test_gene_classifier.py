import pytest

from lexgan import Moderator
from lexgan.datasets import Example, read_examples
from lexgan.datasets.training_data import (
    TrainingData,
    are_gene_sequences,
    select_test_examples,
    select_training_examples,
)
from lexgan.errors import LexganError
from lexgan.evaluation.predictions import evaluate_model
from lexgan.inference.gene_classifier import classify_sequences
from lexgan.inference.scoring import compute_raw_scores
from lexgan.training.embeddings import create_nucleotide_vectors
from lexgan.training.gene_recipe import build_gene_recipe
from lexgan.training.job import prepare_job


def prepare_gene_job(examples):
    training_data = TrainingData.from_class_examples(examples)
    return prepare_job(build_gene_recipe(), training_data, create_nucleotide_vectors(), seed=0)


@pytest.fixture(scope="module")
def gene_examples(toy_data_directory):
    return read_examples(toy_data_directory / "genes.csv")


@pytest.fixture(scope="module")
def gene_model(gene_examples):
    return prepare_gene_job(select_training_examples(gene_examples)).train_in_process()


def test_gene_file_is_detected_and_its_split_is_preserved(gene_examples, training_data):
    assert are_gene_sequences(gene_examples)
    assert not are_gene_sequences(training_data.labelled)
    assert len(select_training_examples(gene_examples)) == 500
    assert len(select_test_examples(gene_examples)) == 100
    with pytest.raises(LexganError, match="no 'test'"):
        select_test_examples(select_training_examples(gene_examples))


def test_held_out_sequences_are_classified_accurately(gene_model, gene_examples):
    test_data = TrainingData.from_class_examples(select_test_examples(gene_examples))
    assert evaluate_model(gene_model, test_data).compute_metrics()["accuracy"] > 0.95


def test_mutation_in_a_conserved_region_is_located_and_does_not_change_the_label(gene_model):
    original_verdict, mutated_verdict = classify_sequences(gene_model, ["acguac GUAAGU", "ACGTACGTATGT"])
    assert (original_verdict.label, mutated_verdict.label) == ("site", "site")
    assert original_verdict.sequence == "ACGTACGTAAGT"
    assert 9 in mutated_verdict.mutated
    assert 9 not in original_verdict.mutated


def test_unmutated_sequences_have_no_marked_positions(gene_model, gene_examples):
    sequences = [example.text for example in select_test_examples(gene_examples)]
    verdicts = classify_sequences(gene_model, sequences)
    assert sum(bool(verdict.mutated) for verdict in verdicts) <= 2


@pytest.mark.parametrize(
    ("sequence", "expected_message"), [("ACGT", "4 letters, expected 12"), ("ACGTACGTAAG!", "'!'")]
)
def test_invalid_length_or_letter_raises_in_inference_and_in_training(
    gene_model, gene_examples, sequence, expected_message
):
    with pytest.raises(LexganError, match=expected_message):
        classify_sequences(gene_model, [sequence])
    with pytest.raises(LexganError, match=expected_message):
        prepare_gene_job([*gene_examples, Example(sequence, "site")])


def test_wrong_model_type_raises_an_error_that_names_the_correct_command(gene_model, trained_model):
    with pytest.raises(LexganError, match="lexgan genes"):
        Moderator(gene_model)
    with pytest.raises(LexganError, match="lexgan genes"):
        compute_raw_scores(gene_model, ["ACGT"])
    with pytest.raises(LexganError, match="lexgan scan"):
        classify_sequences(trained_model, ["ACGT"])
