import random
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest

from lexgan.model.artifact import Model
from lexgan.model.neighbor_memory import NeighborMemory
from lexgan.model.window_memory import FAMILIARITY, WindowMemory
from lexgan.text.ragged_array import RaggedArray, WordRanges
from lexgan.training.story_memory_builder import (
    MIN_WINDOW_SIZE,
    NO_EVENT,
    assign_event_ids,
    build_story_memory,
)

EVENT_WORDS = (9000, 9001, 9002)
RUMOR_STORY = 3
NON_RUMOR_STORY = 4
UNKNOWN_WORDS = list(range(5000, 5012))


def create_ragged_array(rows):
    values = np.fromiter(chain.from_iterable(rows), np.int64)
    return RaggedArray.from_lengths(values, np.array([len(row) for row in rows], np.int64))


def get_story_words(story_index):
    return list(range(1000 + 10 * story_index, 1006 + 10 * story_index))


@pytest.fixture(scope="module")
def labelled_posts():
    """Word hashes, labels and event ids: 3 events of 20 stories with 5 posts each.

    Stories with an odd index are rumors. Hashes below 300 are random noise words.
    """
    rng = random.Random(0)
    story_indices = np.arange(60).repeat(5)
    posts = [
        [EVENT_WORDS[index // 20], *rng.sample(get_story_words(index), 4), *rng.sample(range(300), 5)]
        for index in story_indices
    ]
    return create_ragged_array(posts), story_indices % 2, story_indices // 20


@pytest.fixture(scope="module")
def memory(labelled_posts):
    return build_story_memory(*labelled_posts, create_ragged_array([]))


@pytest.fixture(scope="module")
def neighbor_memory(memory):
    """A format 1 memory of the same entries, with random votes and weights."""
    rng = np.random.default_rng(0)
    return NeighborMemory(
        entries=memory.entries,
        votes=rng.choice([-1.0, 1.0], len(memory.entries)),
        linear_weights=rng.normal(size=len(memory.vocabulary) + 1),
        event_words=np.array(EVENT_WORDS),
        familiarity_range=np.array([-2.0, -1.0]),
    )


def generate_random_posts(rng, min_length, max_length):
    """Return 200 posts of known and unknown words."""
    words = [*EVENT_WORDS, *range(30), *UNKNOWN_WORDS[:3], *chain(*map(get_story_words, range(8)))]
    return [rng.choices(words, k=rng.randint(min_length, max_length)) for _ in range(200)]


def compute_shifts(memory, posts):
    return memory.compute_logit_shifts(create_ragged_array(posts))


def test_paraphrase_shifts_toward_its_story_label_and_unrelated_post_is_unchanged(memory):
    posts = [
        [*get_story_words(RUMOR_STORY), 7],
        [*get_story_words(NON_RUMOR_STORY), 7],
        [7, 8, 5000, 5001, 5002, 5003],
        [],
    ]
    rumor_shift, non_rumor_shift, unrelated_shift, empty_shift = compute_shifts(memory, posts)
    assert non_rumor_shift < -3 < 3 < rumor_shift
    assert unrelated_shift == empty_shift == 0


def test_known_non_rumor_does_not_lower_a_short_post_of_unknown_words(memory):
    posts = [get_story_words(story) + UNKNOWN_WORDS for story in (NON_RUMOR_STORY, RUMOR_STORY)]
    non_rumor_shift, rumor_shift = compute_shifts(memory, posts)
    assert non_rumor_shift == 0 < rumor_shift


def test_surrounding_text_never_lowers_the_shift_of_a_post_that_fills_a_window(memory):
    posts = generate_random_posts(random.Random(0), memory.window_size, 2 * memory.window_size)
    non_rumor = 5 * get_story_words(NON_RUMOR_STORY)
    shifts = compute_shifts(memory, posts)
    surrounded_shifts = compute_shifts(memory, [non_rumor + post + non_rumor for post in posts])
    assert shifts.min() < 0 < shifts.max()
    assert (surrounded_shifts >= shifts - 1e-9).all()


@pytest.mark.parametrize("fixture_name", ["memory", "neighbor_memory"])
def test_shift_drops_equal_rescoring_without_the_deleted_words(request, fixture_name):
    memory = request.getfixturevalue(fixture_name)
    rng = random.Random(0)
    posts = generate_random_posts(rng, 1, 2 * MIN_WINDOW_SIZE)
    ranges = [
        (row, start, min(start + rng.randint(1, 3), len(post)))
        for row, post in enumerate(posts)
        if row % 3
        for start in range(len(post))
    ]
    deletions = WordRanges(*np.array(ranges).T.copy())
    edited_posts = [posts[row][:start] + posts[row][end:] for row, start, end in ranges]
    expected_drops = compute_shifts(memory, posts)[deletions.row_indices] - compute_shifts(
        memory, edited_posts
    )
    shift_drops = memory.compute_shift_drops(create_ragged_array(posts), deletions)
    assert shift_drops == pytest.approx(expected_drops, abs=1e-6)


@pytest.mark.parametrize("fixture_name", ["memory", "neighbor_memory"])
def test_memory_gives_the_same_shifts_after_saving_and_loading(request, fixture_name, tmp_path):
    memory = request.getfixturevalue(fixture_name)
    posts = generate_random_posts(random.Random(0), 0, 40)
    replace(Model.load(), memory=memory).save(tmp_path)
    assert (
        compute_shifts(Model.load(tmp_path).memory, posts).tolist() == compute_shifts(memory, posts).tolist()
    )


@pytest.mark.parametrize("fixture_name", ["memory", "neighbor_memory"])
def test_truncated_tensor_is_rejected(request, fixture_name):
    memory = request.getfixturevalue(fixture_name)
    tensors = memory.to_tensors()
    for tensor_name in tensors.keys() - {"names", "familiar"}:
        with pytest.raises(RuntimeError, match=r"the story memory has \d+ .*, expected \d+"):
            memory.from_tensors(tensors | {tensor_name: tensors[tensor_name][1:]})


@pytest.mark.parametrize(
    ("tensor_name", "values", "message"),
    [
        ("bias", [np.nan], "NaN"),
        ("window_size", [0], "window size 0"),
        ("familiarity_range", [2.0, 2.0], "range .* is empty"),
    ],
)
def test_out_of_range_value_is_rejected(memory, tensor_name, values, message):
    with pytest.raises(RuntimeError, match=message):
        WindowMemory.from_tensors(memory.to_tensors() | {tensor_name: np.array(values)})


def test_unnamed_and_small_events_get_no_event_id():
    event_ids = assign_event_ids(["a"] * 10 + ["b"] * 10 + [None, "c"])
    assert event_ids.tolist() == [0] * 10 + [1] * 10 + [NO_EVENT] * 2
    assert set(assign_event_ids(["a"] * 20 + [None] * 20 + ["b"])) == {NO_EVENT}


def test_word_that_everyday_posts_use_is_not_familiar(labelled_posts):
    memory = build_story_memory(*labelled_posts, create_ragged_array([[EVENT_WORDS[0], 1]] * 50))
    familiarities = memory.word_features[memory.vocabulary.searchsorted(EVENT_WORDS), FAMILIARITY]
    assert familiarities[0] == 0 < familiarities[1]


def test_memory_without_events_ignores_everyday_posts(labelled_posts):
    words, labels, event_ids = labelled_posts
    everyday_posts = [[index, index + 1, 5000] for index in range(300)]
    memory = build_story_memory(
        words, labels, np.full_like(event_ids, NO_EVENT), create_ragged_array(everyday_posts)
    )
    assert np.mean(compute_shifts(memory, everyday_posts) != 0) <= 0.2
    assert compute_shifts(memory, [[EVENT_WORDS[0], *get_story_words(RUMOR_STORY)]]) > 3


def test_window_grows_to_the_median_length_of_long_training_posts():
    posts = create_ragged_array([list(range(start, start + 300)) for start in range(4)])
    memory = build_story_memory(posts, np.arange(4) % 2, np.full(4, NO_EVENT), create_ragged_array([]))
    assert memory.window_size == 300


def test_reposts_merge_into_one_entry_without_word_order():
    posts = create_ragged_array([[5, 3, 4]] * 500 + [[4, 5, 3], [8, 9]])
    labels = np.array([1] * 501 + [0])
    memory = build_story_memory(posts, labels, np.full(502, NO_EVENT), create_ragged_array([]))
    assert memory.entries.values.tolist() == [3, 4, 5, 8, 9]
