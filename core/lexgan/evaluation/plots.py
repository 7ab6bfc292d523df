"""The evaluation report: one image with up to four plots."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import ConfusionMatrixDisplay, auc, roc_curve

from lexgan.array_types import Float64Array
from lexgan.errors import LexganError
from lexgan.evaluation.predictions import Predictions

HISTOGRAM_BIN_COUNT = 50
LOG_EPSILON = 1e-9  # keeps the logarithm of a zero error finite


@rc_context({"text.parse_math": False})  # class names are user input and may contain `$`
def plot_report(predictions: Predictions, output_path: Path) -> None:
    """Plot the ROC curves, recall against threshold, the confusion matrix and any reconstruction errors.

    Raises:
        LexganError: `output_path` is not writable, or its suffix is not an image format.
    """
    figure = Figure(figsize=(11, 9), layout="constrained")
    roc_axes, recall_axes, confusion_axes, histogram_axes = figure.subplots(2, 2).flat
    _plot_curves(predictions, roc_axes, recall_axes)
    _plot_confusion_matrix(predictions, confusion_axes)
    if predictions.reconstruction_errors is None:
        histogram_axes.remove()
    else:
        _plot_error_histogram(predictions, predictions.reconstruction_errors, histogram_axes)
    try:
        figure.savefig(output_path, dpi=80)
    except (OSError, ValueError) as error:
        raise LexganError(f"can't write the report to {output_path}: {error}") from error


def _plot_curves(predictions: Predictions, roc_axes: Axes, recall_axes: Axes) -> None:
    """Plot one-vs-rest curves for each class or, if there are two classes, for the second only."""
    roc_axes.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")
    recall_axes.set(title="Recall against threshold", xlabel="threshold", ylabel="recall")
    first_label = 1 if len(predictions.classes) == 2 else 0
    for label, class_name in enumerate(predictions.classes[first_label:], first_label):
        is_positive = predictions.true_labels == label
        if is_positive.all() or not is_positive.any():
            continue
        false_positive_rates, recalls, thresholds = roc_curve(
            is_positive, predictions.probabilities[:, label]
        )
        auroc = auc(false_positive_rates, recalls)
        roc_axes.plot(false_positive_rates, recalls, label=f"{class_name}, AUROC {auroc:.3f}")
        recall_axes.plot(thresholds[1:], recalls[1:], label=class_name)
        roc_axes.legend()
        recall_axes.legend()


def _plot_confusion_matrix(predictions: Predictions, axes: Axes) -> None:
    display = ConfusionMatrixDisplay(
        predictions.compute_confusion_matrix(), display_labels=predictions.classes
    )
    display.plot(ax=axes, cmap="Blues", colorbar=False, values_format="d")
    axes.set(title="Confusion matrix")


def _plot_error_histogram(predictions: Predictions, reconstruction_errors: Float64Array, axes: Axes) -> None:
    log_errors = np.log10(reconstruction_errors + LOG_EPSILON)
    bin_edges = np.histogram_bin_edges(log_errors, HISTOGRAM_BIN_COUNT).tolist()
    for label in np.unique(predictions.true_labels):
        class_log_errors = log_errors[predictions.true_labels == label]
        axes.hist(class_log_errors, bin_edges, alpha=0.6, label=predictions.classes[label])
    axes.set(title="The gate's reconstruction error", xlabel="log10 of the error", ylabel="texts")
    axes.legend()
