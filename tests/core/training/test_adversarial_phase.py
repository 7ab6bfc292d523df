from functools import partial

from lexgan.training.adversarial_phase import AdversarialPhase
from lexgan.training.job import prepare_job
from lexgan.training.recipes import PAPER_RECIPE
from lexgan.training.trainer import run_phases


class GeneratorOnlyPhase(AdversarialPhase):
    def generate_steps(self, epoch):
        for ids, _ in self.generate_batches(self.context.training.labelled):
            yield self.compute_generator_step(ids, self.replacement_rate)


def compute_detection_rate(d_explain, generators, ids):
    edited_ids, replaced_mask = generators.edit_sequences(ids, 0.1)
    assert (edited_ids != ids).equal(replaced_mask)
    return (d_explain(edited_ids)[replaced_mask] > 0).float().mean()


def test_policy_gradients_train_the_generators_to_evade_a_frozen_d_explain(training_data, word_vectors):
    training_job = prepare_job(PAPER_RECIPE, training_data, word_vectors, seed=0)
    context = training_job.create_context()
    d_explain_phase = partial(AdversarialPhase, name="", epochs=6, train_classifier=False, generator_steps=0)
    generator_phase = partial(
        GeneratorOnlyPhase,
        name="",
        epochs=5,
        warmup_epochs=4,
        train_classifier=False,
        generator_learning_rate=1e-2,
    )
    *_, final_state = run_phases(context, [d_explain_phase, generator_phase])

    d_explain = context.networks.d_explain
    ids = training_job.validation.labelled.to_batch().ids.repeat(10, 1)
    trained_rate = compute_detection_rate(d_explain, context.networks.generators, ids)
    untrained_rate = compute_detection_rate(d_explain, training_job.create_context().networks.generators, ids)
    assert trained_rate < untrained_rate - 0.1
    rewards = [record["readings"]["reward"] for record in final_state.history[-5:]]
    assert rewards[-1] > rewards[0]
