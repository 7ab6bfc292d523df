from contextlib import closing
from datetime import UTC, datetime

import pytest
from pydantic import SecretStr

from lexgan_workers.commands.models import promote_model
from lexgan_workers.feedback.producer import FeedbackProducer
from lexgan_workers.formats.feedback_record import FeedbackRecord


@pytest.fixture
def settings(services, tmp_path):
    """Settings with a model store in `tmp_path`, where the starter model is live."""
    settings = services.create_settings(model_store=SecretStr(str(tmp_path)), max_flag_rate=0.5)
    promote_model(settings, None, force=True)
    return settings


@pytest.fixture
def publish_reviews(settings):
    """A function that publishes `(post_id, text, label)` tuples to the feedback topic."""

    def publish_reviews(reviews, reviewer="ann", created_at=None):
        created_at = created_at or datetime.now(UTC)
        records = [
            FeedbackRecord(id=post_id, text=text, label=label, reviewer=reviewer, created_at=created_at)
            for post_id, text, label in reviews
        ]
        with closing(FeedbackProducer(settings)) as producer:
            producer.publish_records(records)

    return publish_reviews
