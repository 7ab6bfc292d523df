import pytest


@pytest.fixture
def networks(training_job):
    """Untrained networks of the default recipe, in evaluation mode."""
    return training_job.create_context().networks.eval()


@pytest.fixture
def ids(training_job):
    """The padded piece ids of the labelled training posts."""
    return training_job.training.labelled.to_batch().ids
