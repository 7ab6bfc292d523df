"""Commands that train, evaluate and compare models."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Exit, Option

from lexgan.errors import LexganError
from lexgan_workers.cli.options import (
    AnomaliesOption,
    DataArgument,
    DeviceOption,
    EverydayOption,
    JsonOption,
    ModelOption,
    NewsOption,
    OutputDirectoryOption,
    RecipeOption,
    RumorLabelOption,
    SeedOption,
    SinceOption,
    TeacherOption,
    UnlabelledOption,
    UntilOption,
    VectorsOption,
    WorkerCountOption,
    parse_fraction,
)
from lexgan_workers.console_output import EXIT_SUCCESS, RejectionReporter
from lexgan_workers.signals import run_until_interrupted

_REVIEW_SHARE_OPTION = Option(
    "--review-share",
    metavar="FRACTION",
    parser=parse_fraction,
    help="Fraction of posts reviewed: 0.02 or 2%.",
)


def train(
    data_paths: DataArgument,
    output_directory: OutputDirectoryOption,
    recipe_name: RecipeOption = "default",
    worker_count: WorkerCountOption = 1,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    vectors: VectorsOption = None,
    rumor_labels: RumorLabelOption = None,
    everyday_paths: EverydayOption = None,
    news_paths: NewsOption = None,
    unlabelled_paths: UnlabelledOption = None,
    anomalies_paths: AnomaliesOption = None,
    teacher: TeacherOption = None,
    checkpoint_location: Annotated[
        str | None, Option("--storage", metavar="LOCATION", help="Shared directory or URI for checkpoints.")
    ] = None,
    credit: Annotated[str, Option(metavar="TEXT", help="Data attribution for the model card.")] = "",
) -> None:
    """Train a model with Ray Train.

    Each DATA file, or each value of a corpus column, is a corpus, and the corpora are balanced. After an
    interruption, the same command resumes from the last checkpoint. Gene sequences have their own
    recipe.
    """
    from lexgan_workers.commands.train import train_model
    from lexgan_workers.settings import load_settings
    from lexgan_workers.training.data_loading import TrainingOptions

    settings = load_settings()
    options = TrainingOptions(
        data_paths,
        settings.create_decoder(),
        recipe_name=recipe_name,
        vectors=vectors,
        rumor_labels=rumor_labels or (),
        everyday_paths=everyday_paths or (),
        news_paths=news_paths or (),
        unlabelled_paths=unlabelled_paths or (),
        anomalies_paths=anomalies_paths or (),
        teacher=teacher,
    )
    with run_until_interrupted():
        train_model(
            settings, options, output_directory, worker_count, device, seed, checkpoint_location, credit
        )
        raise Exit(options.rejection_reporter.exit_status)
    raise LexganError("training was interrupted; the same command resumes it")


def evaluate(
    data_paths: DataArgument,
    model_directory: ModelOption = None,
    as_json: JsonOption = False,
    report_path: Annotated[
        Path | None,
        Option("--report", metavar="FILE", help="Plot the curves and confusion matrix to this image."),
    ] = None,
    rumor_labels: RumorLabelOption = None,
    review_share: Annotated[float | None, _REVIEW_SHARE_OPTION] = None,
    prevalence: Annotated[
        float | None,
        Option(metavar="FRACTION", parser=parse_fraction, help="The feed's rumor rate. Default: the data's."),
    ] = None,
) -> None:
    """Compute a model's metrics on labelled data.

    If the data has a split column, only its test rows are used. --review-share adds the precision and
    recall at that review budget.
    """
    from lexgan_workers.commands.evaluate import run_evaluation
    from lexgan_workers.settings import load_settings
    from lexgan_workers.training.data_loading import TrainingOptions

    settings = load_settings()
    options = TrainingOptions(data_paths, settings.create_decoder(), rumor_labels=rumor_labels or ())
    run_evaluation(settings, options, model_directory, as_json, report_path, review_share, prevalence)
    raise Exit(options.rejection_reporter.exit_status)


def calibrate(
    sample_path: Annotated[Path, Argument(metavar="SAMPLE", help="Unlabelled posts from your feed.")],
    review_share: Annotated[float, _REVIEW_SHARE_OPTION],
    output_directory: OutputDirectoryOption,
    model_directory: ModelOption = None,
) -> None:
    """Fit a model's thresholds to a review budget.

    The result is a new model version that flags at most --review-share of SAMPLE.
    """
    from lexgan_workers.commands.calibrate import calibrate_model
    from lexgan_workers.settings import load_settings

    rejection_reporter = RejectionReporter()
    calibrate_model(
        load_settings(), sample_path, review_share, output_directory, model_directory, rejection_reporter
    )
    raise Exit(rejection_reporter.exit_status)


def crossvalidate(
    data_paths: DataArgument,
    protocol: Annotated[
        Literal["event", "grouped", "random"], Option(metavar="event|grouped|random", help="Split protocol.")
    ] = "event",
    event_count: Annotated[
        int | None, Option("--events", metavar="N", min=2, help="Use only the N largest events.")
    ] = None,
    recipe_name: RecipeOption = "default",
    seed: SeedOption = 0,
    vectors: VectorsOption = None,
    rumor_labels: RumorLabelOption = None,
    everyday_paths: EverydayOption = None,
    news_paths: NewsOption = None,
    unlabelled_paths: UnlabelledOption = None,
    anomalies_paths: AnomaliesOption = None,
    teacher: TeacherOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cross-validate a recipe, training one model per fold."""
    from lexgan_workers.commands.evaluate import run_cross_validation
    from lexgan_workers.settings import load_settings
    from lexgan_workers.training.data_loading import TrainingOptions

    options = TrainingOptions(
        data_paths,
        load_settings().create_decoder(),
        recipe_name=recipe_name,
        vectors=vectors,
        rumor_labels=rumor_labels or (),
        everyday_paths=everyday_paths or (),
        news_paths=news_paths or (),
        unlabelled_paths=unlabelled_paths or (),
        anomalies_paths=anomalies_paths or (),
        teacher=teacher,
    )
    run_cross_validation(options, protocol, event_count, seed, as_json)
    raise Exit(options.rejection_reporter.exit_status)


def retrain(
    data_paths: Annotated[
        list[Path] | None,
        Argument(metavar="DATA", help="Base data. Without it, fine-tune the live model."),
    ] = None,
    worker_count: WorkerCountOption = 1,
    device: DeviceOption = "auto",
    vectors: VectorsOption = None,
    rumor_labels: RumorLabelOption = None,
    everyday_paths: EverydayOption = None,
    news_paths: NewsOption = None,
    anomalies_paths: AnomaliesOption = None,
    teacher: TeacherOption = None,
) -> None:
    """Train a candidate on moderators' reviews, and promote it if it is no worse.

    The reviews and a sample of the input topic are archived first.
    """
    if not data_paths and (
        vectors or rumor_labels or everyday_paths or news_paths or anomalies_paths or teacher
    ):
        raise BadParameter("only --workers and --device apply without DATA")

    from lexgan_workers.settings import load_settings
    from lexgan_workers.training.data_loading import TrainingOptions
    from lexgan_workers.training.retraining_job import RetrainingJob

    settings = load_settings()
    base_options = None
    if data_paths:
        base_options = TrainingOptions(
            data_paths,
            settings.create_decoder(),
            vectors=vectors,
            rumor_labels=rumor_labels or (),
            everyday_paths=everyday_paths or (),
            news_paths=news_paths or (),
            anomalies_paths=anomalies_paths or (),
            teacher=teacher,
        )
    with run_until_interrupted():
        RetrainingJob(settings, base_options, worker_count, device).run()
        raise Exit(base_options.rejection_reporter.exit_status if base_options else EXIT_SUCCESS)
    raise LexganError("retraining was interrupted")


def backtest(
    model: Annotated[str, Argument(metavar="MODEL", help="Directory or stored version.")],
    baseline_model: Annotated[
        str | None, Option("--against", metavar="MODEL", help="Baseline. Default: the live model.")
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare two models' decisions on the archived posts."""
    from lexgan_workers.commands.backtest import run_backtest
    from lexgan_workers.settings import load_settings

    run_backtest(load_settings(), (baseline_model, model), since, until, as_json)
