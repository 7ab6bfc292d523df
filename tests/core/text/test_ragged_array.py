import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lexgan.text.ragged_array import RaggedArray
from lexgan.text.special_pieces import PAD_ID

LENGTHS_STRATEGY = st.lists(st.integers(0, 300), min_size=1, max_size=80).map(np.array)


def create_distinct_rows(lengths):
    """Return rows of the given `lengths` whose values count up from 1, so that none is `PAD_ID`."""
    return RaggedArray.from_lengths(np.arange(1, lengths.sum() + 1), lengths)


@given(LENGTHS_STRATEGY, st.integers(2, 64))
def test_windows_cover_exactly_the_values_of_their_row(lengths, window_size):
    rows = create_distinct_rows(lengths)
    windows, row_indices = rows.split_windows(window_size)
    assert windows.lengths.max() <= window_size
    for row_index, row in enumerate(rows.to_padded()):
        window_values = set(windows.to_padded()[row_indices == row_index].flat)
        assert window_values - {PAD_ID} == set(row) - {PAD_ID}
    assert set(row_indices) == set(range(len(rows)))


@given(st.lists(st.tuples(*[st.integers(0, 5)] * 3), min_size=1).map(np.array))
def test_delete_spans_removes_one_span_from_each_row(segment_lengths):
    span_starts, span_lengths, _ = segment_lengths.T
    rows = create_distinct_rows(segment_lengths.sum(1))
    expected_rows = [
        np.delete(row[row != PAD_ID], np.s_[start : start + length]).tolist()
        for row, start, length in zip(rows.to_padded(), span_starts, span_lengths, strict=True)
    ]
    edited_rows = rows.delete_spans(span_starts, span_lengths).to_padded()
    assert [row[row != PAD_ID].tolist() for row in edited_rows] == expected_rows
