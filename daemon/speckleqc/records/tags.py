"""Tags: texts such as a lot or a shift, which a result carries and a search finds."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from speckleqc.errors import InputError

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


def tags_text(tags: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in tags.items())


def parse_tags(texts: Iterable[str]) -> dict[str, str]:
    """The tags of a search, each written as name=value. Raises InputError."""
    tags: dict[str, str] = {}
    for text in texts:
        name, _, value = map(as_seen, text.partition("="))
        if not name or not value:
            raise InputError(f"The tag {text[:80]!r} is not a name and a value. Write it as in lot=L1.")
        if tags.setdefault(name, value) != value:
            raise InputError(f"The tag {name!r} is given twice, and a part has one value for it. Give one.")
    if len(tags) > 2 * MAX_TAGS:
        raise InputError(f"{len(tags)} tags are given, and a part has at most {2 * MAX_TAGS}. Give fewer.")
    return tags
