"""The paper's gene datasets: their mutation rates and their splits."""

from pathlib import Path

from lexgan.datasets import read_examples
from lexgan.datasets.training_data import TrainingData, select_test_examples, select_training_examples
from lexgan.evaluation.splits import create_folds

# Mutated bases divided by sequence length, for each dataset.
MUTATION_RATES = {"nn269_acceptor": 9 / 90, "nn269_donor": 3 / 15, "splice_junction": 5 / 60}


def load_train_test_split(dataset_path: Path, seed: int) -> tuple[TrainingData, TrainingData]:
    """Use the dataset's split column if it has one, and otherwise test on the tenth that `seed` selects."""
    examples = read_examples(dataset_path)
    if examples[0].split:
        training_data = TrainingData.from_class_examples(select_training_examples(examples))
        test_data = TrainingData.from_class_examples(select_test_examples(examples))
        return training_data, test_data
    dataset = TrainingData.from_class_examples(examples)
    (fold,) = create_folds("random", examples, dataset.labels, seed)
    return dataset.select_rows(fold.train_indices), dataset.select_rows(fold.test_indices)
