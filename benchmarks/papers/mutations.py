"""Mutation detection in gene sequences: under the paper's protocol, and on uniformly random mutations."""

from collections.abc import Iterator, Sequence
from math import isnan
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.harness.experiments import ExperimentRunner, MetricTable, format_markdown_table
from benchmarks.papers.ablations import train_networks
from benchmarks.papers.gene_datasets import MUTATION_RATES, load_train_test_split
from benchmarks.papers.gene_protocols import prepare_paper_protocol_job, train_with_top_positions
from benchmarks.papers.rumor_experiment import encode_test_corpus
from lexgan.evaluation.metrics import compute_auroc, compute_macro_f1
from lexgan.networks.container import Networks
from lexgan.text.special_pieces import SPECIAL_PIECES
from lexgan.training.batching import Batch
from lexgan.training.embeddings import create_nucleotide_vectors
from lexgan.training.gene_recipe import BASE_COUNT, build_gene_recipe
from lexgan.training.job import prepare_job
from lexgan.training.mutation_phase import mutate_uniformly

SEED = 0
PAPER_MODEL = "The paper's protocol"
PRODUCT_MODEL = "`lexgan train`"
GENERATED_COLUMNS = (
    "D_explain macro-F1",
    "Twins apart: macro-F1",
    "Edits in rare codes",
    "Edits at the most edited positions",
    "Recall of rare codes",
    "Recall of bases",
)
RANDOM_COLUMNS = (
    "Random mutations: macro-F1",
    "recall",
    "precision",
    "`mutation_score` AUROC",
    "Unmutated sequences with a mark",
)
# The first two of `GENERATED_COLUMNS`, as published. The paper gives one D_explain figure for all of NN269.
PUBLISHED_SCORES = {
    "nn269_acceptor": (0.7269, 0.8839),
    "nn269_donor": (0.7269, 0.8119),
    "splice_junction": (0.8949, 0.9297),
}


def generate_tables(runner: ExperimentRunner) -> Iterator[str]:
    """Yield the table of the generators' mutations, then that of uniformly random mutations."""
    results = runner.run_experiments(run_mutation_experiment, [(name,) for name in MUTATION_RATES])
    generated_rows = []
    random_rows = []
    for dataset_name in MUTATION_RATES:
        metrics = results[dataset_name,]
        d_explain_f1, twins_f1, *edit_cells = _format_cells(metrics, PAPER_MODEL, GENERATED_COLUMNS)
        published_d_explain_f1, published_twins_f1 = map(str, PUBLISHED_SCORES[dataset_name])
        generated_rows.append(
            [dataset_name, d_explain_f1, published_d_explain_f1, twins_f1, published_twins_f1, *edit_cells]
        )
        for model_name in (PAPER_MODEL, PRODUCT_MODEL):
            random_rows.append(
                [dataset_name, model_name, *_format_cells(metrics, model_name, RANDOM_COLUMNS)]
            )
    d_explain_column, twins_column, *edit_columns = GENERATED_COLUMNS
    generated_header = ["Dataset", d_explain_column, "paper's", twins_column, "paper's", *edit_columns]
    yield format_markdown_table("The paper's protocol", generated_header, generated_rows)
    yield format_markdown_table(
        "Uniformly random mutations", ["Dataset", "Model", *RANDOM_COLUMNS], random_rows
    )


def _format_cells(metrics: MetricTable, model_name: str, columns: Sequence[str]) -> list[str]:
    """Format the `columns` of `model_name`. A cell is empty if its value is NaN."""
    values = [metrics[model_name][column] for column in columns]
    return ["" if isnan(value) else f"{value:.4f}" for value in values]


def run_mutation_experiment(data_directory: Path, dataset_name: str) -> MetricTable:
    """Train one model by the paper's protocol and one by the gene recipe, and test both on `dataset_name`."""
    training_data, test_data = load_train_test_split(data_directory / f"{dataset_name}.csv", SEED)
    mutation_rate = MUTATION_RATES[dataset_name]
    letters = {
        letter for example in (*training_data.labelled, *test_data.labelled) for letter in example.text
    }

    paper_job = prepare_paper_protocol_job(training_data, "".join(sorted(letters)), mutation_rate, SEED)
    paper_networks = train_with_top_positions(paper_job)
    paper_batch = encode_test_corpus(paper_job, test_data).to_batch()
    paper_metrics = measure_generated_mutations(paper_networks, paper_batch, mutation_rate)
    paper_metrics |= measure_random_mutations(paper_networks, paper_batch.ids, mutation_rate)

    product_job = prepare_job(build_gene_recipe(), training_data, create_nucleotide_vectors(), SEED)
    product_networks = train_networks(product_job.create_context(), product_job.recipe.phases).networks
    product_ids = encode_test_corpus(product_job, test_data).to_batch().ids
    product_metrics = measure_random_mutations(product_networks, product_ids, mutation_rate)
    return {PAPER_MODEL: paper_metrics, PRODUCT_MODEL: product_metrics}


@torch.no_grad()
def measure_generated_mutations(networks: Networks, batch: Batch, mutation_rate: float) -> dict[str, float]:
    """Return `GENERATED_COLUMNS` for the mutations of `batch` by the generators of `networks`."""
    torch.manual_seed(SEED)
    mutated_ids, replaced_mask = networks.generators.edit_sequences(batch.ids, mutation_rate)
    marked_mask = networks.d_explain(mutated_ids) > 0
    rare_code_mask = mutated_ids >= len(SPECIAL_PIECES) + BASE_COUNT
    labels = torch.cat([batch.labels, networks.d_classify.get_edited_labels(batch.labels)])
    predicted_labels = networks.d_classify(torch.cat([batch.ids, mutated_ids])).argmax(1)
    edits_per_sequence = int(replaced_mask[0].sum())
    top_position_edit_count = replaced_mask.sum(0).topk(edits_per_sequence).values.sum()
    values = (
        compute_macro_f1(replaced_mask.flatten(), marked_mask.flatten()),
        compute_macro_f1(labels, predicted_labels),
        _compute_true_fraction(rare_code_mask[replaced_mask]),
        float(top_position_edit_count / replaced_mask.sum()),
        _compute_true_fraction(marked_mask[replaced_mask & rare_code_mask]),
        _compute_true_fraction(marked_mask[replaced_mask & ~rare_code_mask]),
    )
    return dict(zip(GENERATED_COLUMNS, values, strict=True))


@torch.no_grad()
def measure_random_mutations(networks: Networks, ids: Tensor, mutation_rate: float) -> dict[str, float]:
    """Return `RANDOM_COLUMNS` for uniformly random mutations of `ids` `[batch, length]` among the bases."""
    torch.manual_seed(SEED)
    mutated_ids, replaced_mask = mutate_uniformly(ids, mutation_rate, BASE_COUNT)
    marked_mask = networks.d_explain(mutated_ids) > 0
    unedited_probabilities = networks.d_classify.compute_unedited_probability(torch.cat([ids, mutated_ids]))
    is_mutated = torch.arange(2 * len(ids)) >= len(ids)
    values = (
        compute_macro_f1(replaced_mask.flatten(), marked_mask.flatten()),
        _compute_true_fraction(marked_mask[replaced_mask]),
        _compute_true_fraction(replaced_mask[marked_mask]),
        compute_auroc(is_mutated, 1 - unedited_probabilities),
        _compute_true_fraction((networks.d_explain(ids) > 0).any(1)),
    )
    return dict(zip(RANDOM_COLUMNS, values, strict=True))


def _compute_true_fraction(mask: Tensor) -> float:
    """Return the fraction of `mask` that is true, or NaN if it is empty."""
    return mask.float().mean().item()
