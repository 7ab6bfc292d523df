"""`lexgan forget`: deletes the stored text of posts or accounts."""

import time
from collections.abc import Sequence
from contextlib import closing

from lexgan.feeds.post import Deletion
from lexgan_workers.feedback.reader import read_feedback_log
from lexgan_workers.feedback.reviewed_post import remove_post_text
from lexgan_workers.formats.delete_notice import DeleteNotice, encode_delete_notice
from lexgan_workers.kafka.admin import verify_topic_access
from lexgan_workers.kafka.clients import wrap_kafka_errors
from lexgan_workers.kafka.producer import open_message_producer
from lexgan_workers.kafka.topic_reader import open_topic_reader
from lexgan_workers.settings import Settings
from lexgan_workers.storage.archive import open_archive
from lexgan_workers.storage.deletions import DeletionSet
from lexgan_workers.storage.verdict_cache import VerdictCache


def forget_posts(settings: Settings, deletions: Sequence[Deletion]) -> None:
    """Remove the text of `deletions` from the review queue, the feedback topic, the archive and Redis.

    The review queue consumes the delete notices. The other steps need no running replica. Reviews stay in
    force.
    """
    topics = [settings.deleted_topic, settings.feedback_topic]
    verify_topic_access(settings, read_topics=topics, write_topics=topics)
    with wrap_kafka_errors("publish the deletion"), open_message_producer(settings, topics) as producer:
        producer.publish(settings.deleted_topic, [encode_delete_notice(deletion) for deletion in deletions])
        deletion_set = DeletionSet(
            DeleteNotice(deletion.id, deletion.platform, deletion.scope, time.time())
            for deletion in deletions
        )
        feedback_log = read_feedback_log(settings)
        deleted_reviews = feedback_log.find_deleted_reviews(deletion_set)
        replacements = feedback_log.create_replacements(map(remove_post_text, deleted_reviews))
        producer.publish(settings.feedback_topic, [*feedback_log.create_repairs(), *replacements])
        with open_topic_reader(settings) as reader:
            _, end_offsets = reader.get_offset_range(settings.deleted_topic)
    if archive := open_archive(settings):
        archive.delete_posts(deletion_set)
    notice_offsets = {partition.partition: offset for partition, offset in end_offsets.items()}
    with closing(VerdictCache(settings)) as verdict_cache:
        verdict_cache.delete_verdicts(deletion_set, notice_offsets)
