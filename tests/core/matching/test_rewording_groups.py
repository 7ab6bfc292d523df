from lexgan.matching import rewording_groups
from lexgan.matching.rewording_groups import RewordingGrouper, ScoredText

RUMOR = "Dam bursts near Tolvik, 40 villagers feared drowned"


def assign_groups(texts, scores=None):
    texts_by_id = dict(enumerate(map(ScoredText, texts, scores or [0.99] * len(texts), strict=True)))
    return list(RewordingGrouper().assign_groups(texts_by_id).values())


def test_a_rewording_joins_a_group_but_a_denial_another_story_and_a_short_post_do_not():
    texts = [
        RUMOR,
        "BREAKING: 40 villagers are feared drowned as a dam bursts near Tolvik",
        f"Fake news, this is a hoax: {RUMOR}",
        "Ferry sinks near Orsk, 12 sailors feared drowned",
        "Tolvik dam",
        "dam, Tolvik",
        "",
    ]

    assert assign_groups(texts) == [0, 0, 2, 3, 4, 5, 6]


def test_a_text_with_a_doubtful_score_shares_a_group_only_with_near_copies():
    texts = [RUMOR, f"{RUMOR}, claims comedian in parliament interview", f"BREAKING: {RUMOR}"]

    assert assign_groups(texts) == [0, 0, 0]
    assert assign_groups(texts, [0.99, 0.9, 0.7]) == [0, 1, 0]
    assert assign_groups(texts, [0.9, 0.99, 0.99]) == [0, 1, 0]


def test_no_member_denies_another_even_if_neither_denies_the_leader():
    texts = [
        RUMOR,
        f"{RUMOR}, the mayor has resigned",
        f"{RUMOR}, the mayor has not resigned",
        f"{RUMOR}, and the mayor hasn't resigned",
        f"{RUMOR} not rescued, the mayor has resigned",
    ]

    assert assign_groups(texts) == [0, 0, 2, 2, 4]


def test_a_text_that_resembles_only_the_leader_starts_its_own_group():
    words = ["walrus", "trombone", "glacier", "papaya", "lantern", "saddle", "quartz", "cobra"]

    assert assign_groups([" ".join(words), " ".join(words[:5]), " ".join(words[3:])]) == [0, 0, 2]


def test_the_size_of_a_group_and_the_number_of_remembered_texts_are_bounded(monkeypatch):
    monkeypatch.setattr(rewording_groups, "MAX_GROUP_SIZE", 2)
    monkeypatch.setattr(rewording_groups, "MAX_REMEMBERED_TEXTS", 3)
    other_texts = [f"walrus trombone glacier papaya {index}" for index in range(3)]

    assert assign_groups([RUMOR] * 3 + other_texts + [RUMOR]) == [0, 0, 2, 3, 3, 5, 6]
