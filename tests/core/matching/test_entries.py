from lexgan.matching.entries import EntryEncoder
from lexgan.matching.lexicon import load_lexicon


def test_unchanged_texts_keep_their_entries():
    encoder = EntryEncoder()
    dam, bridge = encoder.encode([("The Tolvik dam burst", None), ("The Tolvik bridge closed", None)])
    new_bridge, new_dam = encoder.encode([(bridge.text, "Is traffic diverted?"), (dam.text, None)])
    assert new_dam is dam
    assert new_bridge.serialized_terms > bridge.serialized_terms


def test_inflections_hashtags_and_stop_words_do_not_change_the_terms():
    texts = [
        "babies stopped causing miscarriages",
        "RT @a: the baby stops, and #CausesMiscarriage http://a.b/c",
    ]
    first_row, second_row = load_lexicon().encode(texts).to_padded().tolist()
    assert first_row == second_row
    assert len(set(first_row)) == 4
