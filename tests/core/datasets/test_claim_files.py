import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexgan import Claim
from lexgan.datasets.claim_files import MAX_CLAIM_LENGTH, read_claims
from lexgan.datasets.claim_review import extract_claims
from lexgan.datasets.claims import is_true_rating
from lexgan.errors import LexganError
from lexgan.feeds.json_parsing import RejectedError

TEXT = "Tap water in Orlen contains arsenic & lead."
TITLE = "Is Orlen's water safe?"
URL = "https://checks.example/orlen?a=1&copy=2"
CLAIM_REVIEW = {
    "@context": "https://schema.org",
    "@type": "ClaimReview",
    "claimReviewed": TEXT.replace("&", "&amp;"),
    "name": TITLE,
    "url": URL,
    "reviewRating": {"@type": "Rating", "ratingValue": 1, "alternateName": "False"},
}
ROW = {"claim": TEXT, "title": TITLE, "url": URL, "rating": "False"}
FILE_CONTENTS = {
    "one.json": json.dumps(CLAIM_REVIEW, indent=2),
    "list.json": "\ufeff" + json.dumps([CLAIM_REVIEW, CLAIM_REVIEW]),
    "lines.jsonl": f"{json.dumps(CLAIM_REVIEW)}\r\n\r\n{json.dumps(CLAIM_REVIEW)}\r\n",
    "graph.json": json.dumps({"@graph": [{"@type": "WebPage"}, CLAIM_REVIEW]}),
    "large_feed.json": json.dumps(
        {"@type": "DataFeed", "dataFeedElement": [{"item": [CLAIM_REVIEW]}] * 5000}
    ),
    "google.json": json.dumps(
        {"claims": [{"text": TEXT, "claimReview": [{"url": URL, "title": TITLE, "textualRating": "False"}]}]},
        indent=1,
    ),
    "nested.json": json.dumps(
        CLAIM_REVIEW | {"claimReviewed": None, "itemReviewed": {"@type": "Claim", "text": TEXT}}
    ),
    "page.json": json.dumps({"@type": "WebPage", "mainEntity": CLAIM_REVIEW}),
    "indented_pages.json": f"{json.dumps(CLAIM_REVIEW, indent=2)}\n" * 2,
    "joined_pages.json": json.dumps(CLAIM_REVIEW) * 2,
    "sourced_rows.jsonl": json.dumps(ROW | {"source": "ClaimReview"}),
    "rows.jsonl": json.dumps(ROW | {"text": "The body of the article"}),
    "claim.csv": f"Claim;Title;URL;Rating\n{TEXT};{TITLE};{URL};False\n",
    "text.csv": f"text,title,url,rating\n{TEXT},{TITLE},{URL},False\n",
}


def write_file(directory, file_name, content):
    path = directory / file_name
    path.write_text(content)
    return path


@pytest.mark.parametrize("file_name", FILE_CONTENTS)
def test_every_format_gives_the_same_claim_and_id(tmp_path, file_name):
    path = write_file(tmp_path, file_name, FILE_CONTENTS[file_name])
    compressed_path = tmp_path / f"{file_name}.gz"
    compressed_path.write_bytes(gzip.compress(path.read_bytes()))
    [reference] = extract_claims(CLAIM_REVIEW)

    assert (
        read_claims(path) == read_claims(compressed_path) == [Claim(reference.id, TEXT, TITLE, URL, "False")]
    )


def test_given_ids_are_kept_and_plain_lines_are_claims(tmp_path):
    assert read_claims(write_file(tmp_path, "ids.csv", "id,claim\n7,Dam bursts\n")) == [
        Claim("7", "Dam bursts")
    ]
    claims = read_claims(write_file(tmp_path, "plain.txt", "Dam bursts\nBridge closed\n"))
    assert [claim.text for claim in claims] == ["Dam bursts", "Bridge closed"]


def test_a_cell_with_the_word_claim_is_not_a_heading(tmp_path):
    path = write_file(tmp_path, "a.csv", "type,text\nclaim,Dam bursts\nclaim,Bridge closed\n")

    assert [claim.text for claim in read_claims(path)] == ["Dam bursts", "Bridge closed"]


def test_an_invalid_first_line_rejects_no_other_fact_check(tmp_path):
    line = json.dumps(CLAIM_REVIEW)
    path = write_file(tmp_path, "a.jsonl", f"{line[:-9]}\n{line}\n{'[' * 100_000}\n")
    rejections = []

    assert [claim.text for claim in read_claims(path, rejections.append)] == [TEXT]
    assert [rejection.line for rejection in rejections] == [1, 3]


def test_invalid_claims_are_reported_and_the_others_are_read(tmp_path):
    rows = [ROW, {"title": "No claim"}, {"claim": "x" * (MAX_CLAIM_LENGTH + 1)}]
    rejections = []

    claims = read_claims(
        write_file(tmp_path, "rows.jsonl", "\n".join(map(json.dumps, rows))), rejections.append
    )

    assert [claim.text for claim in claims] == [TEXT]
    assert [rejection.line for rejection in rejections] == [2, 3]
    assert rejections[0].reason == "the record has no claim or text"
    assert "limit is 50,000" in rejections[1].reason


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("other.csv", "statement,rating\nDam bursts,False\n", r"other\.csv.*\(claim or text\)$"),
        ("header.csv", "id,claim\n", "contains no claim"),
        ("rounded.csv", "id,claim\n1.2E+18,Dam bursts\n", "line 2: a spreadsheet has rounded the id"),
        ("empty.jsonl", "", "contains no claim"),
        ("truncated.json", FILE_CONTENTS["one.json"][:-20], "not valid JSON"),
    ],
)
def test_a_file_without_claims_is_an_error(tmp_path, file_name, content, expected_message):
    with pytest.raises(LexganError, match=expected_message):
        read_claims(write_file(tmp_path, file_name, content))


@pytest.mark.parametrize(
    ("rating", "expected"),
    [
        ({"ratingValue": "5"}, "True"),
        ({"ratingValue": 5.0, "bestRating": "5"}, "True"),
        ([{"@type": "Rating", "alternateName": "True"}], "True"),
        ({"ratingValue": 1, "bestRating": 6}, "False"),
        ({"ratingValue": 5, "bestRating": 6}, "5 of 6"),
        ({"ratingValue": -1, "bestRating": -1, "worstRating": -1}, "-1 of -1"),
        ({"ratingValue": 5, "alternateName": "Pants on Fire"}, "Pants on Fire"),
    ],
)
def test_a_numeric_rating_is_read_on_its_own_scale(rating, expected):
    [claim] = extract_claims(CLAIM_REVIEW | {"reviewRating": rating})

    assert claim.rating == expected


def test_only_an_unqualified_confirmation_is_a_true_rating():
    true_ratings = ["TRUE", "mostly-true", "Correct Attribution", "This is correct. See the data.", "Vrai"]
    other_ratings = [None, "False", "Not true", "Half True", "Incorrect", "True, but misleading", "True?"]

    assert all(map(is_true_rating, true_ratings))
    assert not any(map(is_true_rating, [*other_ratings, "True. But the photo is from 2009."]))


JSON_KEYS = st.sampled_from(
    ["claimReviewed", "claimReview", "reviewRating", "ratingValue", "item", "text", "url", "name", "@value"]
)


@given(
    st.recursive(
        st.none() | st.integers() | st.text(max_size=5),
        lambda values: st.lists(values, max_size=3) | st.dictionaries(JSON_KEYS, values, max_size=4),
        max_leaves=12,
    )
)
def test_any_json_gives_claims_with_text_or_errors(document):
    for claim in extract_claims(document):
        assert isinstance(claim, RejectedError) or claim.text.strip()
