"""The rules of text normalisation: word segmentation, placeholders and homoglyph replacement.

A word is a match of `WORD_PATTERN`, such as `#police` or `don't`. It normalises to one or more tokens. A
token is a lower-case alphanumeric run, or a single other character, called a symbol.
"""

import html
import unicodedata

import regex

LINK_PLACEHOLDER = "http"
MENTION_PLACEHOLDER = "@"

# Without a scheme, `word.word/word` may be a missing space before `and/or`. It is a link only with one of
# these top-level domains, none of which commonly precedes a slash in prose.
_COMMON_DOMAINS = (
    "com|org|net|gov|edu|info|news|app|dev|social|blog|example|"
    "io|co|ly|gl|gd|tt|tv|fm|gg|be|me|to|it|in|us|uk|ca|au|de|fr|es|nl|eu|ru|ch|jp|br"
)
# Repetitions that can fail are bounded, because they are tried at every word of a run such as `a.a.a.a`.
_HOST_LABEL = r"[A-Za-z0-9][A-Za-z0-9-]{0,62}+"
# No label but the first is `pic`, so a word that is joined to `pic.twitter.com` by a full stop is kept.
_SUBDOMAINS = rf"{_HOST_LABEL} \. (?: (?!pic\.) {_HOST_LABEL} \. ){{0,4}}"
# A path that is not just a short word: it has a digit, a separator, an inner capital or an ellipsis.
_LINK_PATH_START = r"""
    [A-Za-z]{8} | [A-Za-z][a-z]{0,6}+[A-Z] | [A-Za-z]{0,7}+ (?: \d | [/_?=%@-]\w | /?(?:\.{3}|…) )
"""
_SCHEMELESS_LINK_START = rf"""
    {_SUBDOMAINS}
    (?: (?:{_COMMON_DOMAINS}|COM|ORG|NET) | [a-z]{{2,24}}+ (?=/(?:{_LINK_PATH_START})) )
    / (?!or\b)
"""
# Bluesky's `@name.host.tld` or Mastodon's `@name@host.tld`, Twitter's `@name`, and Reddit's `u/name`.
_MENTION = rf"""
    @ (?: \w[\w.-]{{0,63}}+ @ )? {_SUBDOMAINS} [a-z]{{2,24}}+ (?![\w'’]|:/)
  | @ \w+
  | u/ [A-Za-z0-9_-]{{3,20}}+ (?![\w-])
"""

WORD_PATTERN = regex.compile(
    rf"""
      [A-Za-z0-9]++ (?![^ ])  # The most common case, which is first for speed.
    | (?P<link> (?: (?i:https?://|www\.) | {_SCHEMELESS_LINK_START} ) [^\s\x1c-\x1f]* )
    | (?P<mention> {_MENTION} )
    """
    r"""
    | (?P<entity> &(?:amp|lt|gt|quot); )
    | \#? [\p{L}\p{N}Ⓐ-ⓩ🄰-🅉] (?:
          [[\p{L}\p{N}Ⓐ-ⓩ🄰-🅉\p{M}\p{Cf}]--h]++
        | h(?!ttps?://)  # A link may follow a word without a space.
        | ['’](?!https?://)(?=\p{L})
        | (?<=\d)[.,:](?=\d)
      )*+
    | [^\s\x1c-\x1f] [\p{M}\p{Cf}]*+
    """,
    regex.VERBOSE | regex.VERSION1,
)
# The same words, each with the whitespace after it. It has no groups, so `findall` returns strings.
SPACED_WORD_PATTERN = regex.compile(
    rf"(?: {regex.sub(r'[(][?]P<[a-z]+>', '(?:', WORD_PATTERN.pattern)} ) [\s\x1c-\x1f]*+", WORD_PATTERN.flags
)
# Combining marks, such as accents, and invisible format characters.
_MARK_PATTERN = regex.compile(r"[\p{M}\p{Cf}]+")
_TOKEN_PATTERN = regex.compile(r"[\p{L}\p{N}]+|\S")
_PLACEHOLDERS_BY_GROUP = {"link": LINK_PLACEHOLDER, "mention": MENTION_PLACEHOLDER}
_PUNCTUATION_TO_ASCII = str.maketrans("‘’“”‐–—", "''\"\"---")
_HOMOGLYPHS_TO_ASCII = (
    str.maketrans(
        "АВСЕНІЈКМОРԚЅТԜХУҮӀасԁеһіјкӏмпорԛгѕтԝхуүѵ", "ABCEHIJKMOPQSTWXYYIacdehijklmnopqrstwxyyv"
    )  # Cyrillic
    | str.maketrans("ΑΒΕΗΙΚΜΝΟΡΤΧΥΖαεηιϳκορτυνωχγ", "ABEHIKMNOPTXYZaenijkoptuvwxy")  # Greek
    | str.maketrans("ցհոօզս", "ghnoqu")  # Armenian
    | str.maketrans("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡʏᴢ", "abcdefghijklmnopqrstuvwyz")  # small capitals
    | str.maketrans("ɑɡıȷ", "agij")
)


def normalize_text(text: str) -> list[str]:
    """Return the tokens of `text` in lower case, without accents, styling or homoglyphs."""
    return [token for word_match in WORD_PATTERN.finditer(text) for token in _normalize_word(word_match)]


def find_links(text: str) -> list[str]:
    """Return the links in `text` as written, each with any punctuation that directly follows it."""
    # No word contains whitespace, and every link has a full stop or a slash.
    candidates = " ".join([chunk for chunk in text.split() if "." in chunk or "/" in chunk])
    return [word[0] for word in WORD_PATTERN.finditer(candidates) if word.lastgroup == "link"]


def _normalize_word(word_match: regex.Match[str]) -> list[str]:
    word = word_match[0]
    if group_name := word_match.lastgroup:
        return [_PLACEHOLDERS_BY_GROUP.get(group_name) or html.unescape(word)]
    if not word.isascii():
        word = _fold_unicode(word)
    return [word.lower()] if word.isalnum() else _TOKEN_PATTERN.findall(word.lower())


def _fold_unicode(word: str) -> str:
    """Return `word` in NFKD form without marks, and in ASCII if its other letters are all homoglyphs."""
    # Marks are also removed before decomposition, which sorts a run of them in quadratic time.
    decomposed = unicodedata.normalize("NFKD", _MARK_PATTERN.sub("", word))
    folded = _MARK_PATTERN.sub("", decomposed).translate(_PUNCTUATION_TO_ASCII)
    transliterated = folded.translate(_HOMOGLYPHS_TO_ASCII)
    # A word with any other letter really is in another script, which the anomaly gate must detect.
    return transliterated if transliterated.isascii() else folded
