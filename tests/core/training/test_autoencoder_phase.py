from copy import deepcopy

from lexgan.training.autoencoder_phase import AutoencoderPhase
from lexgan.training.job import prepare_job
from lexgan.training.recipes import PAPER_RECIPE


def test_gate_buffers_are_fitted_by_prepare_training_and_not_by_the_constructor(training_data, word_vectors):
    context = prepare_job(PAPER_RECIPE, training_data, word_vectors, seed=0).create_context()
    context.seed_rngs()
    gate = context.networks.gate
    initial_tensors = deepcopy(gate.state_dict())

    def find_changed_tensors():
        return {name for name, tensor in gate.state_dict().items() if not tensor.equal(initial_tensors[name])}

    phase = AutoencoderPhase(context, name="", epochs=1, surprisal_weight=2.0)
    assert find_changed_tensors() == set()
    phase.prepare_training()
    assert find_changed_tensors() >= {"centre", "spread", "surprisal_weight", "surprisal.alone"}
