"""Reading of the PHEME dataset in its published layout, from a directory or a tar or zip archive.

The layout is `<event>/{rumours,non-rumours}/<id>/source-tweet(s)/<id>.json`.
"""

import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from lexgan.errors import LexganError
from lexgan.feeds.files import READ_ERRORS, Rejection
from lexgan.feeds.json_parsing import MAX_MESSAGE_BYTES
from lexgan.feeds.messages import Decoder, Deletion, RejectedError
from lexgan.feeds.post import Post

# The match of a source tweet's path, and the open file.
type _TweetFile = tuple[re.Match[str], IO[bytes]]

_SOURCE_TWEET_PATH_PATTERN = re.compile(
    r"(?:^|/)(?P<event>[^/]+?)(?:-all-rnr-threads)?/(?P<label>(?:non-)?rumours)"
    r"/[^/]+/source-tweets?/[^/.]+\.json$"
)


def read_pheme(path: Path, reject: Callable[[Rejection], None]) -> list[Post]:
    """Return the source tweets, sorted by event and then by time, each with the fields `event` and `label`.

    The list is empty if `path` is a file but not a PHEME archive. `reject` is called for each invalid tweet.

    Raises:
        LexganError: `path` cannot be read, or is a directory without source tweets.
    """
    posts: list[Post] = []
    decoder = Decoder()
    try:
        for path_match, file in _open_source_tweets(path):
            try:
                decoded = decoder.decode(file.read(MAX_MESSAGE_BYTES + 1))
            except RejectedError as error:
                reject(Rejection(path_match.string, 1, error.reason))
                continue
            if not isinstance(decoded, Deletion):
                posts.extend(Post(post.id, post.text, path_match.groupdict()) for post in decoded)
    except (tarfile.TarError, *READ_ERRORS) as error:
        raise LexganError(f"can't read {path}: {error}") from error
    if path.is_dir() and not posts:
        raise LexganError(
            f"{path} is a directory, but contains no readable <event>/rumours/<id>/source-tweets/<id>.json "
            "as PHEME does: specify a file instead"
        )
    return sorted(posts, key=_get_sort_key)


def _get_sort_key(post: Post) -> tuple[str, int, str]:
    """Order by event and then by numeric id. Tweet ids increase with time."""
    return (post.fields or {})["event"], len(post.id), post.id


def _open_source_tweets(path: Path) -> Iterator[_TweetFile]:
    """Yield each source tweet under `path`. Archive members are read in memory, never extracted to disk."""
    if path.is_dir():
        yield from _open_directory_tweets(path)
    elif path.is_file() and tarfile.is_tarfile(path):
        yield from _open_tar_tweets(path)
    elif path.is_file() and zipfile.is_zipfile(path):
        yield from _open_zip_tweets(path)


def _open_directory_tweets(directory: Path) -> Iterator[_TweetFile]:
    for tweet_path in directory.resolve().glob("**/source-tweet*/*.json"):
        if path_match := _SOURCE_TWEET_PATH_PATTERN.search(tweet_path.as_posix()):
            with tweet_path.open("rb") as file:
                yield path_match, file


def _open_tar_tweets(archive_path: Path) -> Iterator[_TweetFile]:
    with tarfile.open(archive_path) as archive:
        for member in archive:
            path_match = _SOURCE_TWEET_PATH_PATTERN.search(member.name)
            if path_match and member.isfile() and (file := archive.extractfile(member)):
                yield path_match, file


def _open_zip_tweets(archive_path: Path) -> Iterator[_TweetFile]:
    with zipfile.ZipFile(archive_path) as archive:
        for member_name in archive.namelist():
            if path_match := _SOURCE_TWEET_PATH_PATTERN.search(member_name):
                with archive.open(member_name) as file:
                    yield path_match, file
