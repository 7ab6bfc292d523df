"""Generates the table in settings.md, for `make docs`."""

import re
from pathlib import Path

from pydantic import SecretStr

from lexgan_workers.settings import Settings

PAGE_PATH = Path(__file__).with_name("settings.md")
TABLE_PATTERN = re.compile(r"(\| Setting .*\n.*\n)(\|.*\n)*")  # The header, then the rows.


def format_default(value: object) -> str:
    if isinstance(value, SecretStr):
        value = value.get_secret_value()
    text = ",".join(value) if isinstance(value, tuple) else value
    return f"`{text}`" if text else "none"


def render_page() -> str:
    fields = Settings.model_fields.items()
    rows = [f"| `{key}` | {format_default(field.default)} | {field.description} |\n" for key, field in fields]
    return TABLE_PATTERN.sub(lambda match: match[1] + "".join(rows), PAGE_PATH.read_text())


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page())
