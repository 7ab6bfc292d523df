"""The queue's storage, pages and leases, without Kafka."""

import time
from contextlib import closing
from datetime import UTC, datetime
from itertools import count, permutations
from types import SimpleNamespace

import pytest
from hypothesis import example, given, strategies
from msgspec.structs import replace

from lexgan.feeds.post import Source
from lexgan.inference.verdict import ClaimMatch, Match, Verdict
from lexgan.text.story_key import compute_story_key
from lexgan_workers.formats.delete_notice import DeleteNotice
from lexgan_workers.formats.review_event import ReviewEvent
from lexgan_workers.reviews import queue as queue_module
from lexgan_workers.reviews import queue_eviction, queue_pages
from lexgan_workers.reviews.history import ReviewHistory
from lexgan_workers.reviews.queue import ReviewQueue
from lexgan_workers.reviews.queue_grouping import QueueGrouper
from lexgan_workers.reviews.queue_pages import LEASE_SECONDS, QueueFilter, QueuePager, ReviewerSession
from lexgan_workers.reviews.queue_schema import QueuedVerdict
from lexgan_workers.reviews.search import build_search_condition
from lexgan_workers.storage.deletions import PostReference

ANN = ReviewerSession("ann", "")
BO = ReviewerSession("bo", "")
OFFSETS = count()
SEARCHED_TEXTS = strategies.text('abÉ東 *"\0', max_size=8)


def create_entry(post_id, text, score=0.9, view="flagged", age_seconds=0, **attributes):
    """The story key is wrong, as that of an earlier release may be."""
    verdict = Verdict(
        schema=1,
        id=str(post_id),
        decision=view if view in ("flagged", "anomalous") else "passed",
        rumor_score=score,
        anomaly_score=0.7,
        text=text,
        tokens=(),
        story="earlier key",
        model="m",
        source=Source("posts", 0, next(OFFSETS)),
    )
    return QueuedVerdict(replace(verdict, **attributes), time.time() - age_seconds, view)


class QueueClient:
    def __init__(self, entries, max_stories=1000):
        self.history = ReviewHistory(retention_days=1)
        self.queue = ReviewQueue(self.history, max_stories, retention_hours=1)
        self.pager = QueuePager(self.queue, self.history)
        self.queue.add_verdicts(entries)

    def get_page(self, session=ANN, leased_text=None, **filters):
        snapshot_id = self.pager.create_snapshot(QueueFilter(**filters))
        return self.pager.get_page(session, snapshot_id, 0, leased_text and compute_story_key(leased_text))

    def get_texts(self, **options):
        return [row.verdict.text for row in self.get_page(**options).rows]

    def get_rows(self):
        return [(row.verdict.id, row.post_count, row.max_score) for row in self.get_page().rows]

    def delete_posts(self, post_ids, platform=None):
        self.queue.delete_posts([DeleteNotice(str(post_id), platform) for post_id in post_ids])

    def confirm(self, text, post_id="1"):
        event = ReviewEvent(
            schema=1,
            event_id=text,
            action="confirmed",
            id=post_id,
            story=compute_story_key(text),
            reviewer="ann",
            created_at=datetime.now(UTC),
        )
        self.history.add_events([event])
        return event


@pytest.fixture
def create_client():
    clients = []

    def create(*arguments, **options):
        clients.append(QueueClient(*arguments, **options))
        return clients[-1]

    yield create
    for client in clients:
        client.history.close()


def test_reposts_form_one_row_that_outranks_a_single_post_with_a_higher_score(create_client):
    reposts = [create_entry(index, f"RT @u{index}: viral", 0.6) for index in range(1000)]
    client = create_client([create_entry("x", "single", 0.99), create_entry("y", "low", 0.5), *reposts])

    assert client.get_rows() == [("0", 1000, 0.6), ("x", 1, 0.99), ("y", 1, 0.5)]
    assert client.get_page().rows[0].variants == [f"RT @u{index}: viral" for index in (997, 998, 999)]


def test_a_count_is_exact_after_repeated_deliveries_and_deletions(create_client, monkeypatch):
    monkeypatch.setattr(queue_module, "MAX_POST_COUNT_PER_QUERY", 60)
    entries = [create_entry(index, "viral", 0.99 if index == 0 else 0.6) for index in range(200)]
    client = create_client(entries * 2)
    assert client.get_rows() == [("0", 200, 0.99)]

    client.delete_posts([0, 197, 198, 199] * 2)
    client.queue.add_verdicts(entries)

    assert client.get_rows() == [("1", 196, 0.6)]
    verdicts = list(client.queue.iterate_story_posts(compute_story_key("viral")))
    assert [int(verdict.id) for verdict in verdicts] == list(range(1, 197))
    assert client.queue.get_story_posts(compute_story_key("viral"), 70, 2) == verdicts[70:72]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("view", "expected_texts"), [("flagged", ["edit"]), ("unlisted", [])])
def test_an_edit_supersedes_the_earlier_version_in_any_order(create_client, order, view, expected_texts):
    versions = [create_entry(1, "original"), create_entry(1, "edit", view=view)]

    client = create_client(versions[::order])

    assert client.get_texts() == expected_texts
    assert [verdict.text for verdict in client.queue.find_verdicts("1")] == ["edit"]


@pytest.mark.parametrize("attributes", [{}, {"source": None}])
def test_a_post_that_is_edited_back_is_flagged_in_any_order(create_client, attributes):
    versions = [
        create_entry(1, "original", age_seconds=3, **attributes),
        create_entry(1, "edit", view="unlisted", age_seconds=2, **attributes),
        create_entry(1, "original", age_seconds=1, **attributes),
    ]

    for entries in permutations(versions):
        assert create_client(entries).get_texts() == ["original"]


@pytest.mark.parametrize("order", [1, -1])
def test_an_unlisted_verdict_does_not_hide_a_flag_on_the_same_text(create_client, order):
    client = create_client([create_entry(1, "a"), create_entry(1, "a", view="unlisted")][::order])

    assert client.get_texts() == ["a"]


@pytest.mark.parametrize(
    ("search_query", "expected_id"),
    [
        ("MONTREAL closed", "1"),
        ("Montréal", "1"),
        ("98765", "98765"),
        ("@zoe_b", "98765"),
        ("https://www.x.com/Zoë_B/status/98765?s=20", "98765"),
        ("https://twitter.com/i/web/status/98765/", "98765"),
        ("http://news.example/bridge?utm_source=app#top", "3"),
        ("https://news.example/other", None),
        ("montreal 100%", None),
        ("' OR 1 --", None),
    ],
)
def test_a_search_finds_any_post_of_a_story(create_client, search_query, expected_id):
    text = "The big old bridge in Montréal is closed today"
    client = create_client(
        [
            create_entry(1, text),
            create_entry(98765, text, author="Zoë_B", url="https://x.com/Zoë_B/status/98765"),
            create_entry(3, f"{text} https://news.example/bridge"),
            create_entry(4, "another story"),
        ]
    )

    rows = client.get_page(search_query=search_query).rows

    assert [(row.verdict.id, row.match.id) for row in rows] == ([("1", expected_id)] if expected_id else [])


@given(SEARCHED_TEXTS, strategies.lists(SEARCHED_TEXTS, min_size=1, max_size=3))
@example("東京", ["今日は東京で地震", "京東"])
@example("hebdo", ["#CharlieHebdo", "x " * 3000 + "hebdo"])
def test_the_search_index_finds_what_a_scan_finds(search_query, texts):
    """Each text is a story, and an author among many in another story."""
    entries = [create_entry(f"a{index}", text) for index, text in enumerate(texts)]
    entries += [create_entry(f"b{i}", "viral", author=name) for i, name in enumerate(texts + [None] * 50)]
    client = QueueClient(entries)
    search = build_search_condition(search_query)

    with closing(client.history):
        rows = client.get_page(search_query=search_query).rows
        query = f"SELECT DISTINCT json_quote(story) FROM posts WHERE {search.sql}"
        expected_keys = client.queue.database.select(str, query, **search.parameters)

    assert sorted(row.verdict.story for row in rows) == sorted(expected_keys)


def test_the_search_index_follows_deletions_edits_and_new_posts(create_client):
    client = create_client([create_entry(1, "edited bridge"), create_entry(2, "deleted bridge")])
    assert len(client.get_texts(search_query="bridge")) == 2

    client.delete_posts([2])
    client.queue.add_verdicts([create_entry(1, "edited tunnel")])
    assert client.get_texts(search_query="tunnel") == ["edited tunnel"]
    client.queue.add_verdicts(create_entry(index, "new bridge") for index in range(3, 9))

    assert client.get_texts(search_query="bridge") == ["new bridge"]
    _, post_numbers = client.queue.search_index._signature_file.find_candidates([["bridge"]])
    assert len(post_numbers) == 6


def test_rows_are_filtered_by_view_reason_platform_and_review(create_client):
    client = create_client(
        [
            create_entry(1, "a", platform="Twitter"),
            create_entry(2, "b", reason="review"),
            create_entry(3, "c", view="anomalous"),
            create_entry(4, "d", view="audit"),
            create_entry(5, "e", view="unlisted"),
        ]
    )
    assert [client.get_texts(view=view) for view in ("anomalous", "audit", "unlisted")] == [["c"], ["d"], []]
    assert client.get_texts(platform="x") == client.get_texts(reason="classifier") == ["a"]

    client.confirm("a")

    assert client.get_texts() == ["b"]
    assert client.get_page().pending_counts == {"flagged": 1, "anomalous": 1, "audit": 1}


def test_pages_keep_their_order_while_stories_arrive_grow_and_leave(create_client):
    client = create_client(create_entry(index, f"story {index}", 0.9 - index / 1000) for index in range(120))
    pages = [client.get_page()]

    client.queue.add_verdicts([create_entry("new", "new", 1), create_entry("repost", "story 110")])
    client.confirm("story 3")
    client.delete_posts([60])
    while pages[-1].next_offset:
        pages.append(client.pager.get_page(ANN, pages[0].snapshot_id, pages[-1].next_offset, None))

    assert [int(row.verdict.id) for page in pages for row in page.rows] == [*range(60), *range(61, 120)]
    assert client.pager.count_new_rows(pages[0].snapshot_id) == 1
    states = client.pager.get_story_states(ANN, [compute_story_key(f"story {i}") for i in (3, 60, 110)])
    assert [(state.state, state.post_count) for state in states.values()] == [
        ("reviewed", 1),
        ("gone", 0),
        ("pending", 2),
    ]


def test_rewordings_share_a_row_and_a_lease(create_client):
    text = "Dam bursts near Tolvik, 40 villagers feared drowned, officials say"
    rewording = "BREAKING: dam bursts near Tolvik and 40 villagers are feared drowned"
    client = create_client([create_entry(1, text), create_entry(2, rewording, 0.8), create_entry(3, "b")])

    QueueGrouper(client.queue.database).group_stories(10)

    row, _ = client.get_page().rows
    assert (row.verdict.id, row.post_count, [story.text for story in row.rewordings]) == ("1", 2, [rewording])
    assert client.get_texts(session=BO) == ["b"]


def test_a_story_is_leased_to_one_session_until_the_lease_expires(create_client, monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(queue_pages, "time", SimpleNamespace(monotonic=lambda: clock.now))
    client = create_client([create_entry(1, "a", 0.9), create_entry(2, "b", 0.8)])
    key_a, key_b = map(compute_story_key, "ab")

    sessions = [ANN, BO, ReviewerSession("ann", "second tab"), ANN]
    assert [client.get_page(session, "a").leased_story_key for session in sessions] == [
        key_a,
        key_b,
        None,
        key_a,
    ]
    assert client.get_texts(session=BO) == ["b"]
    assert client.pager.get_story_states(BO, [key_a])[key_a].reviewer == "ann"

    clock.now += LEASE_SECONDS

    assert client.get_page(BO, "a").leased_story_key == key_a


def test_a_full_queue_keeps_the_shown_and_top_ranked_stories_and_counts_unreviewed_evictions(create_client):
    client = create_client([create_entry("shown", "shown", 0.01)], max_stories=10)
    client.get_page()
    client.confirm("reviewed")

    entries = [create_entry(index, str(index), 0.5 + index / 100) for index in range(30)]
    client.queue.add_verdicts([*entries, create_entry("reviewed", "reviewed", 1)])

    assert client.get_texts() == [*map(str, range(29, 20, -1)), "shown"]
    assert (client.queue.evictor.evicted_count, client.queue.find_verdicts("0")) == (21, [])


def test_a_full_queue_skips_a_low_ranked_post_unless_it_is_a_repost_or_an_edit(create_client):
    client = create_client([create_entry(index, str(index)) for index in range(10)], max_stories=10)
    notified_verdicts = []
    client.queue.add_listener(notified_verdicts.extend)
    texts_by_id = {"single": "single", "repost": "0", "1": "edit", "first": "pair", "second": "pair"}

    client.queue.add_verdicts(create_entry(post_id, text, 0.8) for post_id, text in texts_by_id.items())

    assert [post_id for post_id in texts_by_id if not client.queue.find_verdicts(post_id)] == ["single"]
    assert [verdict.text for verdict in client.queue.find_verdicts("1")] == ["edit"]
    assert (client.queue.evictor.evicted_count, len(notified_verdicts)) == (1, 5)


def test_a_story_expires_after_its_last_post(create_client):
    old_entries = [create_entry(1, "a", age_seconds=4000), create_entry(2, "b", age_seconds=4000)]
    client = create_client([*old_entries, create_entry(3, "b")])

    client.queue.evictor.evict_expired_stories()

    assert (client.get_texts(), client.queue.evictor.evicted_count) == (["b"], 1)


def test_over_the_size_limit_reposts_are_removed_before_stories(create_client, monkeypatch):
    monkeypatch.setattr(queue_eviction, "MAX_DATABASE_BYTES", 400_000)
    reposts = [create_entry(index, "viral " * 200) for index in range(300)]

    client = create_client([create_entry("x", "single", 0.1), *reposts])

    (first_id, post_count, _), (second_id, _, _) = client.get_rows()
    assert (first_id, second_id) == ("0", "x")
    assert 1 < post_count < 300
    client.queue.add_verdicts(create_entry(f"long {index}", f"{index} a" * 20_000) for index in range(9))
    assert client.queue.database.get_size_bytes() <= 400_000


def test_a_deletion_neither_removes_nor_blocks_another_platforms_post(create_client):
    client = create_client([create_entry(1, "a", platform="x"), create_entry(1, "b", platform="mastodon")])
    assert client.get_texts() == ["a", "b"]

    client.delete_posts([1, 2], "mastodon")
    client.queue.add_verdicts([create_entry(2, "c", platform="x"), create_entry(2, "d", platform="mastodon")])

    assert client.get_texts() == ["a", "c"]


def test_a_post_without_a_platform_does_not_extend_a_deletion_to_other_platforms(create_client):
    client = create_client([])

    client.delete_posts([1], "mastodon")
    client.queue.add_verdicts([create_entry(1, "a", author_id="7")])
    client.queue.add_verdicts([create_entry(1, "b", platform="x")])

    assert client.get_texts() == ["b"]


def test_an_accounts_notice_removes_its_earlier_posts_and_remembers_their_ids(create_client):
    account = {"platform": "x", "author_id": "7"}
    client = create_client([create_entry(1, "a", age_seconds=9, **account), create_entry(7, "b")])

    client.queue.delete_posts([DeleteNotice("7", "x", "account", time.time() - 5)])
    client.queue.add_verdicts(
        [
            create_entry(2, "earlier", created_at="2020-01-01T00:00:00Z", **account),
            create_entry(3, "later", created_at=datetime.now(UTC).isoformat(), **account),
        ]
    )

    assert client.get_texts() == ["b", "later"]
    assert client.queue.deletion_history.match_posts(list(map(PostReference, "123"))) == [True, True, False]


def test_flags_rank_by_their_claim_and_are_listed_under_their_claim_or_review(create_client):
    claim = ClaimMatch(id="c", text="a claim", url=None, rating=None, score=0.95, words=())
    client = create_client([create_entry(1, "a", feedback=Match("9", ()), age_seconds=9)])
    review = client.confirm("reviewed", post_id="9")

    client.queue.add_verdicts(
        [create_entry(2, "b", None, claim=claim), create_entry(3, "c", None, feedback=Match("9", ()))]
    )

    assert client.get_rows() == [("3", 1, 1), ("2", 1, 0.95), ("1", 1, 0.9)]
    assert [verdict.id for verdict in client.queue.get_flagged_posts("c", 0, 9)] == ["2"]
    assert [verdict.id for verdict in client.queue.get_flagged_posts(review, 0, 9)] == ["3"]
    assert client.queue.count_posts_by_review([review]) == [1]


def test_a_rollback_removes_and_refuses_only_the_unreviewed_flags_of_that_model(create_client):
    client = create_client(
        [
            create_entry(1, "mixed", model="bad"),
            create_entry(2, "mixed"),
            create_entry(3, "only bad", model="bad"),
            create_entry(4, "claim", model="bad", reason="claim"),
            create_entry(5, "reviewed", model="bad"),
        ]
    )
    client.confirm("reviewed")

    client.queue.exclude_models(frozenset({"bad"}))
    client.queue.add_verdicts([create_entry(6, "late", model="bad")])

    assert client.get_rows() == [("2", 1, 0.9), ("4", 1, 0.9)]
    assert client.queue.find_verdicts("5")
