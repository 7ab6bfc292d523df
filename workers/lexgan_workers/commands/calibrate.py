"""`lexgan calibrate`: writes a new model version with thresholds fitted to a sample of the feed."""

import sys
from pathlib import Path

from lexgan.datasets import read_examples
from lexgan.inference.calibration import calibrate_thresholds
from lexgan.model.artifact import CARD_FILE, CURVES_FILE, METRICS_FILE, Model
from lexgan.model.card import format_model_card
from lexgan.model.staging import reserve_output_directory, stage_model_directory
from lexgan_workers.console_output import RejectionReporter
from lexgan_workers.settings import Settings
from lexgan_workers.storage.model_loader import resolve_model_directory


def calibrate_model(
    settings: Settings,
    sample_path: Path,
    review_share: float,
    output_directory: Path,
    model_directory: Path | None,
    rejection_reporter: RejectionReporter,
) -> None:
    """Write a copy of a model that flags at most `review_share` of the posts in `sample_path`.

    The networks are unchanged, so the copy keeps the source model's training report.
    """
    with reserve_output_directory(output_directory) as work_directory:
        with resolve_model_directory(settings, model_directory) as source_directory:
            source_model = Model.load(source_directory)
            report_files = _read_training_report(source_directory)
        examples = read_examples(sample_path, rejection_reporter, settings.create_decoder())
        model = calibrate_thresholds(source_model, [example.text for example in examples], review_share)

        summary = (
            f"It flags at most {review_share * 100:g}% of a sample of {len(examples):,} posts, "
            f"with thresholds of {model.thresholds.rumor} for the rumor score "
            f"and {model.thresholds.anomaly} for the anomaly score."
        )
        provenance = f"Its networks are those of model {source_model.version}."
        card = format_model_card(model.version, [f"{summary} {provenance}"]).encode()
        if CARD_FILE in report_files:
            card += b"\n#" + report_files[CARD_FILE]  # the extra "#" demotes the source card's title
        report_files[CARD_FILE] = card

        with stage_model_directory(output_directory, work_directory) as staging_directory:
            model.save(staging_directory)
            for file_name, content in report_files.items():
                (staging_directory / file_name).write_bytes(content)
    print(f"Wrote model {model.version} to {output_directory.resolve()}. {summary}")
    if review_share > settings.max_flag_rate:
        print(
            f"lexgan: --review-share {review_share:g} means {review_share * 100:g}%, above max_flag_rate "
            f"{settings.max_flag_rate:g}, so `lexgan models promote` may refuse this model. "
            f"For {review_share:g}%, use {review_share / 100:g}",
            file=sys.stderr,
        )


def _read_training_report(model_directory: Path) -> dict[str, bytes]:
    """Return the card, curves and metrics files that exist in `model_directory`, by file name."""
    paths = [model_directory / file_name for file_name in (CARD_FILE, CURVES_FILE, METRICS_FILE)]
    return {path.name: path.read_bytes() for path in paths if path.exists()}
