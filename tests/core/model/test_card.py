from lexgan.model.card import format_model_card


def test_card_starts_with_the_version_and_omits_empty_paragraphs():
    assert format_model_card("abc", ["One.", "", "Two."]) == "# lexgan model abc\n\nOne.\n\nTwo.\n"
