import pytest

from lexgan.matching.denial import is_denial

CLAIM = "The mayor of Tolvik banned bicycles and sold the bridge."
SALE = "The mayor of Tolvik sold the bridge."
NEGATIVE_CLAIM = "The new flu vaccine was never tested on children."


@pytest.mark.parametrize(
    ("post", "claim"),
    [
        ("The mayor of Tolvik didn't sell the bridge", SALE),
        ("The mayor of Tolvik didnt sell the bridge", SALE),
        ("Nobody sold the Tolvik bridge", SALE),
        ("The mayor hasn’t banned bicycles", CLAIM),
        ("Mayor of Tolvik sold the bridge? He did not.", SALE),
        ("There's not a shred of evidence that the mayor sold the bridge", SALE),
        ("Mayor denies reports that he sold the bridge", SALE),
        ("The story that the mayor sold the bridge is just wrong", SALE),
        ("mayor sold the bridge #FakeNews", SALE),
        ("The claim that the moon landing was faked has been debunked", "The moon landing was faked."),
        ("The new flu vaccine was tested on children", NEGATIVE_CLAIM),
    ],
)
def test_denial_is_recognised(post, claim):
    assert is_denial(post, claim)


@pytest.mark.parametrize(
    ("post", "claim"),
    [
        ("I can't believe the mayor sold the bridge", SALE),
        ("This is not a hoax: the mayor sold the bridge", SALE),
        ("Don't cross the bridge, the mayor sold it", SALE),
        ("Nobody is talking about the bridge that the mayor sold", SALE),
        ("The fake news media ignores that the mayor sold the bridge", SALE),
        ("People do not realize the mayor sold the bridge", SALE),
        ("The moon landing was a hoax", "The moon landing was faked."),
        ("They didn't test the flu vaccine on kids", NEGATIVE_CLAIM),
        ("The new flu vaccine is untested on children", NEGATIVE_CLAIM),
        ("The mayor would not visit the hospital", "The mayor refused to visit the hospital."),
        ("", ""),
    ],
)
def test_assertion_is_not_a_denial(post, claim):
    assert not is_denial(post, claim)
