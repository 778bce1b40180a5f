"""Tags: texts such as a lot or a shift, which a result carries and a search finds."""

import unicodedata
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

MAX_TAGS = 8
MAX_NAME = 40
MAX_VALUE = 100
TAG_RULE = (
    f'up to {MAX_TAGS} tags, such as {{"lot": "L1"}}. Each name is used once, and has 1 to {MAX_NAME} '
    f"characters and no '='. Each value is text of up to {MAX_VALUE} characters"
)
_UNSEEN = "".join(map(chr, range(0x21))) + "\x7f\xa0\u200b\u3000\ufeff"


def as_seen(text: str) -> str:
    """Text as people see it: accents composed, and no spaces or control characters at its ends."""
    return unicodedata.normalize("NFC", text).strip(_UNSEEN)


def _cleaned(tags: dict[str, str]) -> dict[str, str]:
    cleaned = {as_seen(name): as_seen(value) for name, value in tags.items()}
    if len(cleaned) < len(tags) or any(not name or "=" in name for name in cleaned):
        raise ValueError(f"Give {TAG_RULE}")
    return dict(sorted(cleaned.items()))


_Name = Annotated[str, Field(max_length=MAX_NAME)]
_Value = Annotated[
    str,
    Field(max_length=MAX_VALUE, coerce_numbers_to_str=True),
    BeforeValidator(lambda value: "" if value is None else value),
]
# An empty value takes the tag away.
TagChanges = Annotated[dict[_Name, _Value], Field(max_length=MAX_TAGS), AfterValidator(_cleaned)]


def changed(tags: dict[str, str], changes: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in sorted((tags | changes).items()) if value}


def tags_text(tags: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in tags.items())
