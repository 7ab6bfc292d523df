import io
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from lexgan.training.adversarial_phase import AdversarialPhase
from lexgan.training.distributed import DistributedContext
from lexgan.training.job import prepare_job
from lexgan.training.recipes import DEFAULT_RECIPE, PAPER_RECIPE
from lexgan.training.textgan_phase import TextGanPhase
from lexgan.training.trainer import TrainingState, run_phases


class FakeDistributedContext(DistributedContext):
    """Rank 0 of `world_size` workers, with the collective operations stubbed out."""

    def __init__(self, world_size):
        super().__init__()
        self.world_size = world_size

    def average_gradients(self, parameters): ...

    def broadcast_tensors(self, tensors): ...

    def gather_values(self, value):
        return [value]


class Bfloat16DistributedContext(DistributedContext):
    """A context that autocasts to bfloat16 on every device, the CPU included."""

    def create_autocast_context(self):
        return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)


@pytest.fixture(scope="module")
def short_job(training_data, word_vectors):
    """A job of the paper's recipe, with two epochs per phase."""
    phases = tuple(partial(phase_factory, epochs=2, warmup_epochs=0) for phase_factory in PAPER_RECIPE.phases)
    recipe = replace(PAPER_RECIPE, phases=phases)
    return prepare_job(recipe, training_data.select_rows(range(200)), word_vectors, seed=3)


def generate_checkpoints(job, initial_state=None, distributed=None):
    """Yield the state after each epoch, serialised and loaded again as a checkpoint is."""
    for state in run_phases(job.create_context(distributed), job.recipe.phases, initial_state):
        buffer = io.BytesIO()
        torch.save(vars(state), buffer)
        buffer.seek(0)
        yield TrainingState(**torch.load(buffer, weights_only=True))


def find_changed_networks(old_weights, new_weights):
    tensor_names = (name for name in old_weights if not torch.equal(old_weights[name], new_weights[name]))
    return {name.removeprefix("generators.").split(".")[0] for name in tensor_names}


def test_run_resumed_from_any_checkpoint_has_the_history_of_an_uninterrupted_run(short_job):
    *checkpoints, final_state = generate_checkpoints(short_job)
    for checkpoint in checkpoints:
        *_, resumed_final_state = generate_checkpoints(short_job, checkpoint)
        assert resumed_final_state.history == final_state.history


def test_different_seeds_give_different_weights(short_job):
    first_state = next(generate_checkpoints(replace(short_job, seed=1)))
    second_state = next(generate_checkpoints(replace(short_job, seed=2)))
    assert find_changed_networks(first_state.weights, second_state.weights)


def test_each_phase_of_the_paper_recipe_updates_only_its_own_networks(short_job):
    boundary_weights = [short_job.create_context().networks.state_dict()]
    boundary_weights += [
        state.weights for state in generate_checkpoints(short_job) if state.completed_epochs == 0
    ]
    assert [find_changed_networks(old, new) for old, new in pairwise(boundary_weights)] == [
        {"g_where", "g_replace", "d_explain", "d_classify"},
        {"g_where", "g_replace", "d_explain"},
        {"gate", "text_generator"},
        {"gate"},
    ]


def test_early_stopping_keeps_the_best_epoch_after_the_warmup(short_job):
    scores = iter([9, 1, 3, 2, 2, 8])
    validated_weights = []

    class ScriptedScorePhase(AdversarialPhase):
        def compute_validation_score(self):
            validated_weights.append(self.context.networks.d_explain.dense[0].weight.clone())
            return next(scores)

    phase_factory = partial(ScriptedScorePhase, name="", epochs=6, warmup_epochs=1, early_stopping_epochs=2)
    *_, final_state = run_phases(short_job.create_context(), [phase_factory])
    assert len(validated_weights) == 5
    assert torch.equal(final_state.weights["d_explain.dense.0.weight"], validated_weights[2])


@pytest.mark.parametrize(
    ("world_size", "labelled_count", "expected_shard_size"),
    [(1, 7680, 64), (2, 7680, 64), (4, 7680, 32), (2, 1280, 32)],
)
def test_batch_size_scales_with_the_workers_up_to_its_limit_given_enough_data(
    short_job, world_size, labelled_count, expected_shard_size
):
    context = short_job.create_context(FakeDistributedContext(world_size))
    context.seed_rngs()
    corpus = context.training.labelled[np.arange(labelled_count) % 100]
    context.training = replace(context.training, labelled=corpus)
    phase = AdversarialPhase(context, name="", epochs=1, max_batch_scale=2)
    assert {len(batch.ids) for batch in phase.generate_batches(corpus)} == {expected_shard_size}


def test_learning_rates_scale_with_the_batch_when_a_run_resumes_with_more_workers(short_job, monkeypatch):
    monkeypatch.setattr("lexgan.training.phase.MIN_SCALED_BATCH_COUNT", 1)
    phase_factory = partial(TextGanPhase, name="", epochs=3, learning_rate=0.01, max_batch_scale=2)
    job = replace(short_job, recipe=replace(short_job.recipe, phases=(phase_factory,)))
    checkpoint = next(generate_checkpoints(job))
    saved_optimizer = deepcopy(checkpoint.optimizer_states["discriminator"])
    resumed_state = next(generate_checkpoints(job, checkpoint, FakeDistributedContext(world_size=2)))
    resumed_optimizer = resumed_state.optimizer_states["discriminator"]
    assert saved_optimizer["param_groups"][0]["lr"] == 0.01
    assert resumed_optimizer["param_groups"][0]["lr"] == 0.01 * 2**0.5
    step_ratio = resumed_optimizer["state"][0]["step"] / saved_optimizer["state"][0]["step"]
    assert step_ratio == pytest.approx(1.5, abs=0.1)


def test_every_parameter_is_updated_in_bfloat16(short_job):
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    context = short_job.create_context(Bfloat16DistributedContext(device))
    phases = [partial(phase_factory, epochs=1) for phase_factory in short_job.recipe.phases]
    # Not every processor has mkldnn's bfloat16 kernels.
    with device, torch.backends.mkldnn.flags(enabled=False):
        *_, final_state = run_phases(context, phases)
    unchanged_names = [
        name
        for name, initial_parameter in short_job.create_context().networks.named_parameters()
        if torch.equal(initial_parameter, final_state.weights[name].cpu())
    ]
    assert unchanged_names == []


class SynchronizationDetector(TorchDispatchMode):
    """Records the operators whose result, or its shape, a host would have to wait for on a GPU."""

    def __init__(self):
        super().__init__()
        self.operators = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        has_boolean_index = operator is torch.ops.aten.index.Tensor and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        is_data_dependent = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(
            operator.tags
        )
        if has_boolean_index or (is_data_dependent and operator is not torch.ops.aten.index.Tensor):
            self.operators.add(operator)
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize("create_phase", DEFAULT_RECIPE.phases, ids=lambda phase_class: phase_class.name)
def test_no_step_of_the_default_recipe_waits_for_the_device(training_job, create_phase):
    context = training_job.create_context()
    context.seed_rngs()
    steps = create_phase(context).generate_steps(0)
    next(steps)
    with SynchronizationDetector() as detector:
        next(steps).loss.backward()
    assert detector.operators == set()
    with detector:
        torch.ones(2).nonzero()
    assert detector.operators


def test_resumed_default_recipe_has_the_history_of_an_uninterrupted_run(training_job):
    phases = tuple(partial(phase_factory, epochs=2) for phase_factory in DEFAULT_RECIPE.phases)
    job = replace(training_job, recipe=replace(DEFAULT_RECIPE, phases=phases))
    first_checkpoint, *_, final_state = generate_checkpoints(job)
    *_, resumed_final_state = generate_checkpoints(job, first_checkpoint)
    assert resumed_final_state.history == final_state.history


@pytest.mark.parametrize("recipe", [DEFAULT_RECIPE, PAPER_RECIPE], ids=lambda recipe: recipe.name)
def test_no_phase_calls_bmm_which_needs_a_c_compiler_on_a_gpu(recipe, training_data, word_vectors):
    """torch compiles an outer-product `bmm` with Triton, and a backward pass can contain one."""
    context = prepare_job(recipe, training_data.select_rows(range(60)), word_vectors, seed=0).create_context()
    with FlopCounterMode(display=False) as flop_counter:
        for phase_index, create_phase in enumerate(recipe.phases):
            context.seed_rngs(phase_index, 0)
            phase = create_phase(context)
            phase.prepare_training()
            steps = phase.generate_steps(phase.epochs - 1)
            pending_groups = phase.get_parameter_groups()
            while pending_groups and (step := next(steps, None)):
                if modules := pending_groups.pop(step.optimizer_name, None):
                    step.loss.backward(inputs=list(torch.nn.ModuleList(modules).parameters()))
    operators = flop_counter.get_flop_counts()["Global"]
    assert torch.ops.aten.mm in operators
    assert torch.ops.aten.bmm not in operators
