import json
from contextlib import closing

import pytest

from lexgan_workers.formats.delete_notice import DeleteNotice
from lexgan_workers.messages import Message
from lexgan_workers.storage.deletions import DeletionHistory, DeletionSet
from lexgan_workers.storage.verdict_cache import VerdictCache


@pytest.fixture
def cache(settings):
    with closing(VerdictCache(settings.model_copy(update={"group": f"{settings.group}[*]"}))) as cache:
        yield cache


def try_store(cache, posts, notices=(), read_offset=0):
    history = DeletionHistory()
    history.add_notices(notices)
    history.read_offsets = {0: read_offset}
    messages = [Message(post["id"].encode(), json.dumps(post).encode()) for post in posts]
    return cache.try_store_verdicts(messages, history)


def test_a_deletion_matches_by_platform_by_author_and_by_the_did_in_the_id(cache):
    posts = [
        {"id": "4242", "platform": "x", "author_id": "1"},
        {"id": "7", "platform": "mastodon", "author_id": "7"},
        {"id": "1", "platform": "x", "author_id": "7"},
        {"id": "2"},
        {"id": "at://did:plc:a/post/1"},
    ]
    try_store(cache, posts)

    cache.delete_verdicts(DeletionSet([DeleteNotice("4242", "mastodon"), DeleteNotice("2", "x")]), {})
    account_notices = [DeleteNotice("7", "x", "account"), DeleteNotice("did:plc:a", "bluesky", "account")]
    cache.delete_verdicts(DeletionSet(account_notices), {})

    assert [post["id"] for post in posts if cache.get_verdict(post["id"])] == ["4242", "7"]


def test_a_replica_stores_verdicts_only_once_it_has_read_the_applied_notices(cache):
    notices = [DeleteNotice("1", "mastodon"), DeleteNotice("2", "mastodon")]
    posts = [{"id": "1", "platform": "mastodon"}, {"id": "2", "platform": "x"}]
    cache.delete_verdicts(DeletionSet(notices), {0: 2})
    cache.delete_verdicts(DeletionSet(notices[:1]), {0: 1})

    assert not try_store(cache, posts, read_offset=1)
    assert try_store(cache, posts, notices, read_offset=2)
    assert [post["id"] for post in posts if cache.get_verdict(post["id"])] == ["2"]
