from hypothesis import given, strategies

from lexgan_workers.formats.delete_notice import DeleteNotice
from lexgan_workers.storage import deletions
from lexgan_workers.storage.deletions import DeletionHistory, DeletionSet, PostReference

IDS = strategies.sampled_from(["1", "2", "at://1/post"])
PLATFORMS = strategies.sampled_from([None, "", "x", "Twitter", "mastodon"])
TIMES = strategies.sampled_from([0.0, 1.0])


def test_a_notice_matches_its_own_platform_under_any_name_and_posts_without_one():
    deletion_set = DeletionSet([DeleteNotice("1", "Twitter"), DeleteNotice("2")])

    for platform, is_expected in (("x", True), (None, True), ("mastodon", False)):
        assert deletion_set.matches(PostReference("1", platform)) == is_expected
        assert deletion_set.matches(PostReference("2", platform))


@given(
    strategies.lists(
        strategies.builds(DeleteNotice, IDS, PLATFORMS, strategies.sampled_from(["post", "account"]), TIMES),
        max_size=3,
    ),
    strategies.lists(strategies.builds(PostReference, IDS, PLATFORMS, strategies.none() | IDS, TIMES)),
)
def test_the_history_matches_the_same_posts_as_the_exact_set(notices, posts):
    history = DeletionHistory()
    history.add_notices(notices)

    assert history.match_posts(posts) == list(map(DeletionSet(notices).matches, posts))


def test_the_history_keeps_between_one_and_two_generations_of_notices(monkeypatch):
    for name in ("HISTORY_POST_COUNT", "HISTORY_ACCOUNT_COUNT", "MAX_UNMERGED_HASHES"):
        monkeypatch.setattr(deletions, name, 10)
    history = DeletionHistory()
    ids = list(map(str, range(37)))

    for deleted_id in ids:
        history.add_notices([DeleteNotice(deleted_id), DeleteNotice(deleted_id, None, "account")])

    expected_flags = [False] * 20 + [True] * 17
    assert history.match_posts([PostReference(post_id) for post_id in ids]) == expected_flags
    assert (
        history.match_posts([PostReference("post", None, author_id) for author_id in ids]) == expected_flags
    )
