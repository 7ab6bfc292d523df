import random

from lexgan.matching.entries import EntryEncoder, EntryGroup
from lexgan.matching.index import MAX_POSTINGS_PER_QUERY, EntryIndex
from lexgan.matching.lexicon import load_lexicon
from lexgan.matching.matcher import encode_windows


def build_index(*text_lists):
    groups = [EntryGroup(EntryEncoder().encode([(text, None) for text in texts])) for texts in text_lists]
    return EntryIndex(groups, load_lexicon())


def test_search_equals_brute_force_in_each_group():
    rng = random.Random(0)
    words = [f"w{index}" for index in range(200)]
    texts = [" ".join(rng.sample(words, rng.randint(3, 12))) for _ in range(330)]
    index = build_index(texts[:200], [], texts[200:300])
    queries, _ = encode_windows(texts[300:])
    entry_terms = [set(row) - {0} for row in index.terms.to_padded().tolist()]

    pairs = index.search(queries, candidate_count=300, min_shared_idf=0)

    assert set(zip(*pairs, strict=True)) == {
        (query_index, entry_index)
        for query_index, query in enumerate(queries.to_padded().tolist())
        for entry_index, terms in enumerate(entry_terms)
        if terms.intersection(query)
    }
    top_pairs = index.search(queries, candidate_count=2, min_shared_idf=0)
    assert index.get_group_indices(top_pairs.entry_indices).tolist() == [0, 0, 2, 2] * len(queries)


def test_rare_terms_are_read_when_common_terms_exceed_the_budget():
    common_texts = [f"flood warning river {index}" for index in range(MAX_POSTINGS_PER_QUERY)]
    index = build_index(["flood warning river Tolvik sawdust", *common_texts])
    queries, _ = encode_windows(["river flood warning: sawdust in Tolvik"])
    assert index.search(queries, candidate_count=1, min_shared_idf=11).entry_indices.tolist() == [0]
