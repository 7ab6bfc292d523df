"""A private SQLite database, whose memory is bounded and whose file disappears with the process."""

import sqlite3
import threading
from collections.abc import Callable, Sequence
from itertools import batched, chain

import msgspec

# Each commit walks the cache's dirty pages, so a larger cache slows every write.
CACHE_KIBIBYTES = 32 * 1024
# One statement inserts this many rows, which bounds the time for which it holds the lock.
INSERT_BATCH_SIZE = 250


class Database:
    """A thread-safe connection. Hold `lock` to make several statements atomic.

    The `sqlite3` module releases the interpreter lock for each row, and a busy thread can then keep it for a
    whole switch interval. So each call transfers many rows in one step: a collection is bound as a JSON
    value, for `json_each`, and a result is returned as one JSON array.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        # With an empty name, SQLite spills its cache to a temporary file that it has already unlinked.
        self._connection = sqlite3.connect("", check_same_thread=False, autocommit=True)
        self.execute_script(
            f"PRAGMA cache_size = -{CACHE_KIBIBYTES}; PRAGMA journal_mode = MEMORY; PRAGMA secure_delete = ON"
        )

    def execute_script(self, script: str) -> None:
        with self.lock:
            self._connection.executescript(script)

    def register_function(self, function: Callable[..., float]) -> None:
        """Make the deterministic `function` callable in SQL by its name."""
        self._connection.create_function(function.__name__, -1, function, deterministic=True)

    def execute(self, statement: str, /, **parameters: object) -> None:
        with self.lock:
            self._connection.execute(statement, _encode_parameters(parameters))

    def insert_rows(self, target: str, rows: Sequence[tuple[object, ...]]) -> None:
        """Insert `rows` into `target`, a table name with a column list. Skip those that repeat a key."""
        for batch in batched(rows, INSERT_BATCH_SIZE, strict=False):
            placeholders = ",".join([f"({','.join('?' * len(batch[0]))})"] * len(batch))
            statement = f"INSERT INTO {target} VALUES {placeholders} ON CONFLICT DO NOTHING"
            values = list(chain.from_iterable(batch))
            with self.lock:
                self._connection.execute(statement, values)

    def select[T](self, row_type: type[T], query: str, /, **parameters: object) -> list[T]:
        """Return the rows of `query`, whose only column is an integer or the JSON of a `row_type`."""
        # SQLite keeps a subquery's order if the outer query uses an order-sensitive aggregate.
        statement = f"WITH result(item) AS ({query}) SELECT group_concat(item) FROM result"
        with self.lock:
            [(items,)] = self._connection.execute(statement, _encode_parameters(parameters))
        return msgspec.json.decode(f"[{items or ''}]", type=list[row_type])  # type: ignore[valid-type]

    def select_integer(self, query: str, /, **parameters: object) -> int:
        """Return the first row of `query`, or 0 if it has none or it is null."""
        return next(iter(self.select(int, query, **parameters)), 0)

    def get_size_bytes(self) -> int:
        return self.select_integer(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )

    def close(self) -> None:
        with self.lock:
            self._connection.close()


def _encode_parameters(parameters: dict[str, object]) -> dict[str, object]:
    return {
        name: msgspec.json.encode(value).decode()
        if isinstance(value, list | set | frozenset | dict)
        else value
        for name, value in parameters.items()
    }
