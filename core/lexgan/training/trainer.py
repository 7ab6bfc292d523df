"""The training loop, and the state that its checkpoints hold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NotRequired, TypedDict

import torch
from torch import Tensor, nn
from torch.optim import Adam

from lexgan.training.phase import ParameterGroups, Phase, TrainingContext

MAX_GRADIENT_NORM = 5.0

# The random streams of a phase. Epoch `n` uses stream `FIRST_EPOCH_STREAM + n`.
PREPARATION_STREAM = 0
VALIDATION_STREAM = 1
FIRST_EPOCH_STREAM = 2

PhaseFactory = Callable[[TrainingContext], Phase]


class EpochRecord(TypedDict):
    """One entry of the training history. The keys are stored in metrics.json and are log fields."""

    phase: str
    epoch: int  # counted from 1
    epochs: int  # the phase's maximum
    validation: float
    readings: dict[str, float]  # the mean of each step metric
    weights: NotRequired[str]  # the digest that all workers verified; only in the last epoch of a phase


@dataclass
class TrainingState:
    """A checkpoint's content. `seed`, `phase_index` and `completed_epochs` determine all random state."""

    seed: int
    phase_index: int = 0
    completed_epochs: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)
    optimizer_states: dict[str, dict[str, Any]] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    best_score: float = -torch.inf
    best_epoch: int = 0
    history: list[EpochRecord] = field(default_factory=list)


class _EpochAverages(NamedTuple):
    """The mean of each step metric, and of each trained parameter, over the steps of an epoch."""

    metrics: dict[str, float]
    parameters: dict[Tensor, Tensor]


def run_phases(
    context: TrainingContext,
    phase_factories: Sequence[PhaseFactory],
    initial_state: TrainingState | None = None,
) -> Iterator[TrainingState]:
    """Train from the beginning, or resume from `initial_state`, and yield the state after each epoch."""
    networks = context.networks
    state = initial_state or TrainingState(context.seed, weights=networks.state_dict())
    networks.load_state_dict(state.weights)
    networks.to(context.distributed.device).eval()
    for phase_index in range(state.phase_index, len(phase_factories)):
        context.seed_rngs(phase_index, PREPARATION_STREAM)
        phase = phase_factories[phase_index](context)
        phase.prepare_training()
        context.distributed.broadcast_tensors(list(networks.buffers()))
        yield from _run_phase(phase, state)
        networks.load_state_dict(state.best_weights)
        state.history[-1]["weights"] = context.distributed.verify_weights_in_sync(networks)
        state = TrainingState(
            context.seed, phase_index + 1, weights=state.best_weights, history=state.history
        )
        yield state


def _run_phase(phase: Phase, state: TrainingState) -> Iterator[TrainingState]:
    """Update `state` in place after every epoch, and yield it after every epoch but the last."""
    networks = phase.context.networks
    optimizers = _create_optimizers_from_state(phase, state)
    for epoch in range(state.completed_epochs, phase.epochs):
        phase.context.seed_rngs(state.phase_index, FIRST_EPOCH_STREAM + epoch)
        averages = _train_epoch(phase, epoch, optimizers)
        state.weights = deepcopy(networks.state_dict())

        # An epoch's mean weights have less variance than its last ones, so they are validated and kept.
        with torch.no_grad():
            for parameter, average in averages.parameters.items():
                parameter.copy_(average)
            phase.context.seed_rngs(state.phase_index, VALIDATION_STREAM)
            score = phase.context.distributed.average_value(phase.compute_validation_score())
        if epoch <= phase.warmup_epochs or score >= state.best_score:
            state.best_score = score
            state.best_epoch = epoch
            state.best_weights = deepcopy(networks.state_dict())
        networks.load_state_dict(state.weights)

        state.completed_epochs = epoch + 1
        state.optimizer_states = {name: optimizer.state_dict() for name, optimizer in optimizers.items()}
        record = EpochRecord(
            phase=phase.name,
            epoch=epoch + 1,
            epochs=phase.epochs,
            validation=score,
            readings=averages.metrics,
        )
        state.history.append(record)
        should_stop_early = epoch - state.best_epoch >= phase.early_stopping_epochs
        if should_stop_early or state.completed_epochs == phase.epochs:
            return
        yield state


def _create_optimizers_from_state(phase: Phase, state: TrainingState) -> dict[str, Adam]:
    """Create the optimizers of `phase`, with the moment estimates that `state` has for them, if any."""
    optimizers = {
        name: _create_optimizer(parameter_groups, phase.batch_scale)
        for name, parameter_groups in phase.get_parameter_groups().items()
    }
    for name, saved_state in state.optimizer_states.items():
        # The saved learning rates are ignored, because this run may have a different number of workers.
        optimizer = optimizers[name]
        optimizer.load_state_dict({**optimizer.state_dict(), "state": saved_state["state"]})
    return optimizers


def _create_optimizer(parameter_groups: ParameterGroups, batch_scale: int) -> Adam:
    """Return Adam, with each learning rate scaled by the square root of `batch_scale`."""
    groups = [
        {"params": module.parameters(), "lr": learning_rate * batch_scale**0.5}
        for module, learning_rate in parameter_groups.items()
    ]
    return Adam(groups, fused=True)


def _train_epoch(phase: Phase, epoch: int, optimizers: dict[str, Adam]) -> _EpochAverages:
    distributed = phase.context.distributed
    steps = phase.generate_steps(epoch)
    step_counts = Counter[str]()
    metric_values: dict[str, list[Tensor]] = defaultdict(list)
    parameter_averages: dict[Tensor, Tensor] = {}
    gradient_norms = []
    for parameter_groups in phase.get_parameter_groups().values():
        nn.ModuleList(parameter_groups).train()
    while True:
        # Advancing `steps` runs the forward pass, which is the only part to autocast.
        with distributed.create_autocast_context():
            step = next(steps, None)
        if step is None:
            break
        optimizer = optimizers[step.optimizer_name]
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        optimizer.zero_grad()
        torch.autograd.backward(step.loss, inputs=parameters)
        distributed.average_gradients(parameters)
        gradient_norms.append(nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM, foreach=True))
        optimizer.step()

        step_counts[step.optimizer_name] += 1
        _update_parameter_averages(parameter_averages, parameters, step_counts[step.optimizer_name])
        for name, value in step.metrics.items():
            metric_values[name].append(value.detach())
    phase.context.networks.eval()
    # Checking in each step would make the host wait for a GPU.
    if not torch.stack(gradient_norms).isfinite().all():
        raise RuntimeError(f"a gradient in epoch {epoch + 1} of phase {phase.name!r} is NaN or infinite")
    metrics = {name: torch.stack(values).float().mean().item() for name, values in metric_values.items()}
    return _EpochAverages(metrics, parameter_averages)


def _update_parameter_averages(
    averages: dict[Tensor, Tensor], parameters: Sequence[Tensor], step_count: int
) -> None:
    for parameter in parameters:
        if parameter not in averages:
            averages[parameter] = parameter.detach().clone()
        averages[parameter].lerp_(parameter.detach(), 1 / step_count)
