from hypothesis import example, given
from hypothesis import strategies as st

from lexgan.text.normalization_rules import normalize_text
from lexgan.text.scoring_cost import MAX_COST_PER_CHARACTER, estimate_scoring_cost


@given(st.text(max_size=200))
@example("\ufdfa" * 100)
@example("aİ한½ www. a.co/")
def test_cost_is_an_upper_bound_on_length_before_and_after_normalization(text):
    assert estimate_scoring_cost(text) >= max(len(text), len("".join(normalize_text(text))))


def test_max_cost_per_character_is_the_maximum_over_the_planes_with_decompositions():
    assert max(estimate_scoring_cost(chr(code)) for code in range(0x30000)) == MAX_COST_PER_CHARACTER
