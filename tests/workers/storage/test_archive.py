from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from pyarrow import parquet

from lexgan_workers.formats.delete_notice import DeleteNotice
from lexgan_workers.formats.feedback_record import FeedbackRecord, create_retraction
from lexgan_workers.storage.archive import Archive
from lexgan_workers.storage.deletions import DeletionHistory, DeletionSet
from lexgan_workers.storage.object_store import ObjectStore, StoreError

NOW = datetime.now(UTC)


def create_archive(location):
    return Archive(ObjectStore(str(location), []))


def add_posts(archive, *post_ids, age_days=0):
    created_at = NOW - timedelta(age_days)
    rows = [
        {"id": post_id, "text": f"text {post_id}", "at": created_at, "partition": 0, "offset": 0}
        for post_id in post_ids
    ]
    archive.add_posts(rows)


def delete_posts(archive, post_ids):
    archive.delete_posts(DeletionSet(map(DeleteNotice, post_ids)))


def read_post_ids(archive, since=None, until=None):
    return archive.read_posts(since, until)["id"].to_pylist()


@pytest.mark.parametrize("location_fixture", ["tmp_path", "bucket_uri"])
def test_posts_are_read_by_time_range_and_deleted_by_id_and_by_age(request, location_fixture):
    archive = create_archive(request.getfixturevalue(location_fixture))
    add_posts(archive, "a", "b", age_days=9)
    add_posts(archive, "c", "d", age_days=2)
    add_posts(archive, "d", "e")
    assert read_post_ids(archive, since=NOW - timedelta(3), until=NOW) == ["c", "d"]

    delete_posts(archive, ["d", "unknown"])
    archive.delete_expired_rows(retention_days=5)
    assert read_post_ids(archive) == ["c", "e"]


def test_a_review_is_stored_under_the_format_column_names_until_it_is_retracted(tmp_path):
    archive = create_archive(tmp_path)
    review = FeedbackRecord(id="a", label="rumor", reviewer="ann", created_at=NOW, text="a dam", model="v1")

    archive.update_feedback({"a": review})
    [path] = tmp_path.glob("archive/feedback/*.parquet")
    assert parquet.read_schema(path).names == [
        "id",
        "text",
        "at",
        "label",
        "reviewer",
        "model",
        "platform",
        "author_id",
        "key",
        "review_id",
    ]
    assert archive.read_feedback() == {"a": review}

    archive.update_feedback({"a": create_retraction("a", "ann")})
    assert archive.read_feedback() == {}


def test_two_concurrent_deletions_from_one_file_both_take_effect(tmp_path, monkeypatch):
    object_store = ObjectStore(str(tmp_path), [])
    archive = Archive(object_store)
    concurrent_archive = create_archive(tmp_path)
    add_posts(archive, "a", "b", "c")

    def write_after_concurrent_deletion(*arguments):
        monkeypatch.undo()
        delete_posts(concurrent_archive, ["b"])
        object_store.write_file(*arguments)

    monkeypatch.setattr(object_store, "write_file", write_after_concurrent_deletion)
    delete_posts(archive, ["a"])
    assert read_post_ids(archive) == ["c"]


def test_a_file_replaced_during_a_deletion_causes_no_row_loss_in_other_files(tmp_path, monkeypatch):
    object_store = ObjectStore(str(tmp_path), [])
    archive = Archive(object_store)
    concurrent_archive = create_archive(tmp_path)
    add_posts(archive, "a", "b")
    add_posts(archive, "c", "d")

    def delete_before_concurrent_deletion(path):
        monkeypatch.undo()
        object_store.delete_file(path)
        delete_posts(concurrent_archive, ["a", "c"])

    monkeypatch.setattr(object_store, "delete_file", delete_before_concurrent_deletion)
    delete_posts(archive, ["a", "c"])
    assert read_post_ids(archive) == ["b", "d"]


def test_a_corrupt_file_raises_an_error_with_its_name(tmp_path):
    archive = create_archive(tmp_path)
    add_posts(archive, "a")
    [path] = tmp_path.rglob("*.parquet")
    path.write_bytes(path.read_bytes()[:-9])

    with pytest.raises(StoreError, match=path.name):
        archive.read_posts()


def test_a_deletion_matches_only_its_platform_and_an_accounts_earlier_posts(tmp_path):
    archive = create_archive(tmp_path)
    later = NOW + timedelta(seconds=1)
    archive.add_posts(
        [
            {"id": "4242", "platform": "x", "author_id": "1", "text": "tweet", "at": NOW},
            {"id": "4242", "platform": "mastodon", "author_id": "7", "text": "deleted status", "at": NOW},
            {"id": "1", "platform": "mastodon", "author_id": "7", "text": "status", "at": NOW},
            {"id": "2", "platform": "x", "author_id": "7", "text": "deleted account", "at": NOW},
            {"id": "7", "platform": "x", "author_id": "7", "text": "restored account", "at": later},
        ]
    )

    notices = [DeleteNotice("4242", "mastodon"), DeleteNotice("7", "x", "account", NOW.timestamp())]
    archive.delete_posts(DeletionSet(notices))

    assert archive.read_posts()["text"].to_pylist() == ["status", "tweet", "restored account"]


def test_format_1_rows_match_every_platform_and_the_account_in_their_bluesky_id(tmp_path):
    post_ids = ["4242", "at://did:plc:a/app.bsky.feed.post/1", "at://did:plc:ab/app.bsky.feed.post/1"]
    columns = {
        "id": post_ids,
        "text": post_ids,
        "at": pa.array([NOW] * 3, pa.timestamp("us", "UTC")),
        "partition": pa.array([0] * 3, pa.int32()),
        "offset": [0, 1, 2],
    }
    (tmp_path / "archive/posts").mkdir(parents=True)
    parquet.write_table(
        pa.table(columns, metadata={"lexgan_format": "1"}), tmp_path / "archive/posts/a.parquet"
    )
    archive = create_archive(tmp_path)

    archive.delete_posts(
        DeletionSet([DeleteNotice("4242", "x"), DeleteNotice("did:plc:a", "bluesky", "account")])
    )

    assert read_post_ids(archive) == post_ids[2:]


def test_a_file_written_after_its_posts_deletion_is_checked_against_the_history(tmp_path):
    archive = create_archive(tmp_path)
    history = DeletionHistory()
    history.add_notices([DeleteNotice("b")])
    add_posts(archive, "a")
    archive.check_new_files(history)
    add_posts(archive, "b", "c")

    archive.check_new_files(history)

    assert read_post_ids(archive) == ["a", "c"]


def test_an_older_review_on_the_topic_does_not_replace_the_archived_one(tmp_path):
    archive = create_archive(tmp_path)
    for label, age_days in (("rumor", 1), ("non-rumor", 2)):
        review = FeedbackRecord(id="a", label=label, reviewer="ann", created_at=NOW - timedelta(age_days))
        archive.update_feedback({"a": review})

    assert archive.read_feedback()["a"].label == "rumor"
