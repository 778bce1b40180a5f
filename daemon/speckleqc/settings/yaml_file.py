"""Station and recipe files: YAML in, a validated section out, or an error with file, line, key and cure."""

import difflib
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from speckleqc.errors import InputError
from speckleqc.settings.section import Section

MAX_FILE_BYTES = 100_000
MAX_DEPTH = 16
MAX_VALUES = 20_000  # with aliases expanded

Keys = tuple[str | int, ...]
S = TypeVar("S", bound=Section)

_WORDING = {
    "float_parsing": "must be a finite number, without a unit, such as 2.5",
    "float_type": "must be a finite number, such as 2.5",
    "finite_number": "must be a finite number, such as 2.5",
    "int_parsing": "must be a whole number, such as 50",
    "bool_parsing": "must be true or false",
    "model_type": "must hold 'key: value' pairs, indented below it",
    "model_attributes_type": "must hold 'key: value' pairs, indented below it",
}


class YamlFile:
    """Values stay text until a section types them, so that a serial such as 01234567 is not read as octal."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        """`content` is read in place of the file's own, to try a change before it is saved."""
        self.path = path
        self._lines: dict[Keys, int] = {}
        root = self._compose(content)
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path}, line 1: no settings found. Write them as 'key: value', one to a line.")
        self.data: dict[str, Any] = self._plain(root, (), 1)

    def parse(self, model: type[S]) -> S:
        try:
            return model.model_validate(self.data, context={"folder": self.path.parent})
        except ValidationError as error:
            # A misspelt key also leaves the right one missing; the misspelling is the cause.
            first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
            raise self._explain(first) from None

    def error(self, keys: Keys, problem: str) -> InputError:
        """An error that points at a key, or at the section that should hold it."""
        line = next(self._lines[keys[:n]] for n in range(len(keys), -1, -1) if keys[:n] in self._lines)
        name = ".".join(str(key + 1 if isinstance(key, int) else key) for key in keys)
        sentence = f"{name} {problem}".strip() + ("" if problem[-1] in ".?" else ".")
        return InputError(f"{self.path}, line {line}: {sentence}")

    def _compose(self, content: bytes | None) -> yaml.Node | None:
        try:
            if content is None:
                with self.path.open("rb") as file:
                    content = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}. Check the path.") from None
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{self.path} is over {MAX_FILE_BYTES // 1000} kB. Is it the right file?")
        try:
            root: yaml.Node | None = yaml.compose(content, yaml.SafeLoader)
        except RecursionError:
            raise InputError(f"{self.path} nests over {MAX_DEPTH} levels deep. Flatten it.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(
                f"{self.path}, line {line}: not valid YAML: {error.problem}. There and just above, "
                "use plain spaces, not tabs or no-break spaces, and quote text with ':', '#' or brackets."
            ) from None
        except yaml.YAMLError:
            raise InputError(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from None
        except (ValueError, OverflowError):
            raise InputError(
                f"{self.path} has a backslash code that is no character. Put that text in single quotes."
            ) from None
        return root

    def _plain(self, node: yaml.Node, keys: Keys, line: int) -> Any:
        self._lines[keys] = line
        if len(keys) > MAX_DEPTH:
            raise self.error(keys[:1], f"nests over {MAX_DEPTH} levels deep. Flatten it")
        if len(self._lines) > MAX_VALUES:
            raise self.error(keys[:1], f"expands to over {MAX_VALUES} values. Use fewer aliases")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys)
        if isinstance(node, yaml.SequenceNode):
            return [
                self._plain(item, (*keys, n), item.start_mark.line + 1) for n, item in enumerate(node.value)
            ]
        if keys[-1] == "type":
            return node.value.lower()
        return None if node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, keys: Keys) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode):
                raise self.error(keys, f"has a list or section as a key, on line {line}. Use a plain word")
            key = key_node.value.strip().lower()
            if key in mapping:
                first, self._lines[(*keys, key)] = self._lines[(*keys, key)], line
                raise self.error((*keys, key), f"is repeated; it is also on line {first}. Delete one of them")
            mapping[key] = self._plain(value_node, (*keys, key), line)
        return mapping

    def _explain(self, problem: ErrorDetails) -> InputError:
        keys: Keys = ()
        for key in problem["loc"]:  # pydantic adds the chosen `type` of a union, which is no key
            if (*keys, key) in self._lines:
                keys = (*keys, key)
        kind, context = problem["type"], problem.get("ctx", {})
        if kind == "extra_forbidden":
            return self.error(keys, f"is not a known key. {_cure_for_unknown(str(keys[-1]))}")
        if kind in ("missing", "union_tag_not_found"):
            missing = problem["loc"][-1] if kind == "missing" else "type"
            return self.error(keys if keys[-1:] == (missing,) else (*keys, missing), "is missing. Add it")
        if kind == "union_tag_invalid":
            return self.error(
                (*keys, "type"), f"is '{context['tag']}'. Use one of {context['expected_tags']}"
            )
        if kind == "value_error":
            return self.error(keys, str(context["error"]))
        rule = _WORDING.get(kind) or problem["msg"].split(" ", 1)[1].replace("should", "must", 1)
        value = problem["input"]
        return self.error(keys, f"is '{value[:60]}', but {rule}" if isinstance(value, str) else rule)


def _cure_for_unknown(key: str) -> str:
    if key.isdigit():
        return "Inside { } a comma ends a value, so write 2.5 and not 2,5"
    sections, known = [Section], set[str]()
    for section in sections:
        sections += section.__subclasses__()
        known.update(section.model_fields)
    if key in known:
        return "It belongs in another section, or to another type: check its indentation"
    near = difflib.get_close_matches(key, known, n=1)
    return f"Did you mean '{near[0]}'?" if near else "Correct it or delete it"
