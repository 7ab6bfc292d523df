"""Recognises a post that shares an entry's subject but not what the entry says about it."""

import numpy as np

from lexgan.matching.entries import Entry
from lexgan.matching.lexicon import load_lexicon
from lexgan.text.ragged_array import RaggedArray

MIN_RELATED_COSINE = 0.45


def shares_only_names(post_text: str, entry: Entry) -> bool:
    """Return whether the entry has terms besides its names, and the post has no term related to one."""
    lexicon = load_lexicon()
    entry_terms = RaggedArray.from_bytes([entry.serialized_terms]).values
    lower_case_text = " ".join(word for word in entry.text.split() if word.islower())
    rows = lexicon.encode([lower_case_text, post_text])
    lower_case_terms, post_terms = np.split(rows.values, rows.starts[1:])
    is_name = lexicon.find_names(entry_terms) & (entry_terms[:, None] != lower_case_terms).all(1)
    is_name[0] |= is_name[1:3].all()  # The role in "Singer Mara Quill" belongs to the name.
    similarities = lexicon.compute_similarities(post_terms, entry_terms[~is_name])
    return not is_name.all() and not (similarities >= MIN_RELATED_COSINE).any()
