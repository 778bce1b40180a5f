"""What every section of a station or recipe file shares: strict keys, and values as people type them."""

import re
import unicodedata
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)


class Section(BaseModel):
    """Refuses unknown keys and numbers that are not finite."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_keys(cls, data: Any) -> Any:
        """A known key with no value counts as left out."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


def _decimal_comma(value: Any) -> Any:
    if not isinstance(value, str) or not re.fullmatch(r"[-+]?\d+,\d+", value):
        return value
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", value):
        raise ValueError(
            f"could be {value.replace(',', '.')} or {value.replace(',', '')}. Write one of those"
        )
    return value.replace(",", ".")


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("holds a NUL character. Retype the path")
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path).absolute()


def _topic_safe(name: str) -> str:
    if re.search(r"[/+#]", name) or not name.isprintable():
        raise ValueError("goes into MQTT topics. Leave out '/', '+', '#' and control characters")
    return name


Number = Annotated[float, BeforeValidator(_decimal_comma)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
LOOPBACK = "127.0.0.1"
LOOPBACK_NAMES = {LOOPBACK, "::1", "localhost"}

Port = Annotated[int, Field(ge=1, le=65535)]
Text = Annotated[str, Field(min_length=1, max_length=200)]
ComposedText = Annotated[Text, AfterValidator(partial(unicodedata.normalize, "NFC"))]  # macOS splits accents
TopicName = Annotated[Text, AfterValidator(_topic_safe)]
FilePath = Annotated[Path, AfterValidator(_beside_file)]  # relative to the file that names it
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
