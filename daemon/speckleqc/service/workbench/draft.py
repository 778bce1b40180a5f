"""A recipe as the page edits it: plain settings in the browser, and YAML that keeps its comments."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError

from speckleqc.settings.yaml_file import YamlFile

NAME = Path("The recipe")  # in place of a file's name, in errors
TEXT_KEYS = ("name", "image", "model", "lens")
_NUMBER = re.compile(r"[-+]?[0-9]{1,15}(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")


def settings_of(text: str) -> dict[str, Any]:
    """With the keys and paths as the text has them. Raises InputError."""
    return dict(_typed(YamlFile(NAME, text.encode(errors="replace")).data))


def text_of(settings: dict[str, Any], old_text: str) -> str:
    """`old_text`, changed only where the settings differ from it."""
    settings = _typed(settings)
    afresh = _dumped(_styled(settings))
    wanted, old = settings_of(afresh), settings_of(old_text)
    if wanted == old:
        return old_text
    try:
        merged = _dumped(_merged(_yaml().load(old_text), old, settings))
    except (YAMLError, ValueError):
        return afresh
    # An alias, for one, would carry a change to a second place.
    return merged if settings_of(merged) == wanted else afresh


def _typed(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _typed(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_typed(each) for each in value]
    if not isinstance(value, str) or key in TEXT_KEYS:
        return value
    if number := _NUMBER.fullmatch(value.strip()):
        return float(value) if any(number.groups()) else int(value)
    return {"true": True, "false": False}.get(value.lower(), value)


def _merged(node: Any, old: Any, new: Any, key: str = "") -> Any:
    """`node` is the YAML that gave `old`."""
    if old == new:
        return node
    if isinstance(node, dict) and isinstance(new, dict) and node:
        spelt = {str(each).strip().lower(): each for each in node}
        for name in spelt.keys() - new.keys():
            del node[spelt[name]]
        for name, value in new.items():
            own = spelt.get(name, name)
            node[own] = (
                _merged(node[own], old.get(name), value, name) if name in spelt else _styled(value, name)
            )
        return node
    if isinstance(node, list) and isinstance(new, list) and 0 < len(node) <= len(new):
        for n, value in enumerate(new[: len(node)]):
            node[n] = _merged(node[n], old[n], value)
        node.extend(_styled(value) for value in new[len(node) :])
        return node
    return _styled(new, key)


def _styled(value: Any, key: str = "") -> Any:
    """Coordinates and limits stand on one line."""
    styled: Any = value
    if isinstance(value, dict):
        styled = CommentedMap({name: _styled(each, name) for name, each in value.items()})
        if key == "limits":
            styled.fa.set_flow_style()
    elif isinstance(value, list):
        styled = CommentedSeq(map(_styled, value))
        if not any(isinstance(each, dict) for each in value):
            styled.fa.set_flow_style()
    return styled


def _yaml() -> YAML:
    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.preserve_quotes, yaml.width = True, 120
    return yaml


def _dumped(node: Any) -> str:
    _yaml().dump(node, text := io.StringIO())
    return text.getvalue()
