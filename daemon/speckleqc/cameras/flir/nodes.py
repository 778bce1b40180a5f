"""A Spinnaker camera's GenICam nodes: every write is checked against the node's limits and read back."""

import math
from typing import Any

from speckleqc.errors import CameraError

Value = str | bool | int | float  # a string names an entry of an enumeration
UNCACHED = (False, True)  # Verify and IgnoreCache: otherwise a read may give back what the host last saw


class Nodes:
    """Keeps no node between calls: the SDK cannot be released while one is held."""

    def __init__(self, sdk: Any, node_map: Any) -> None:
        self._sdk, self._map = sdk, node_map

    def readable(self, name: str) -> bool:
        return self._allows(self._sdk.IsReadable, self._map.GetNode(name))

    def writable(self, name: str) -> bool:
        return self._allows(self._sdk.IsWritable, self._map.GetNode(name))

    def value(self, name: str) -> int:
        """An integer, as the device has it now."""
        return int(self.integer(name).GetValue(*UNCACHED))

    def text(self, name: str) -> str:
        return str(self._sdk.CStringPtr(self._map.GetNode(name)).GetValue())

    def entry(self, name: str) -> str:
        return str(self._sdk.CEnumerationPtr(self._map.GetNode(name)).GetCurrentEntry().GetSymbolic())

    def integer(self, name: str) -> Any:
        return self._sdk.CIntegerPtr(self._map.GetNode(name))

    def real(self, name: str) -> Any:
        return self._sdk.CFloatPtr(self._map.GetNode(name))

    def execute(self, name: str) -> None:
        self._sdk.CCommandPtr(self._map.GetNode(name)).Execute()

    def offers(self, name: str, value: Value) -> bool:
        """Whether the node can be written now and, for an enumeration, has that entry."""
        if not self.writable(name):
            return False
        if not isinstance(value, str):
            return True
        entry = self._sdk.CEnumerationPtr(self._map.GetNode(name)).GetEntryByName(value)
        return self._allows(self._sdk.IsReadable, entry)

    def set_if_offered(self, name: str, value: Value) -> bool:
        """For nodes that some models lack."""
        if offered := self.offers(name, value):
            self.set(name, value)
        return offered

    def set(self, name: str, value: Value, key: str = "") -> None:
        """Write a node. `key` is the station's setting that the value came from, for the error."""
        cure = f"Change {key} in the station file." if key else "Close other camera programs and replug it."
        if not self.offers(name, value):
            raise CameraError(f"The camera does not let {name} be set to {value}. {cure}")
        if isinstance(value, str):
            node = self._sdk.CEnumerationPtr(self._map.GetNode(name))
            code = node.GetEntryByName(value).GetValue()
            node.SetIntValue(code)
            kept = node.GetIntValue(*UNCACHED) == code
        elif isinstance(value, bool):
            node = self._sdk.CBooleanPtr(self._map.GetNode(name))
            node.SetValue(value)
            kept = node.GetValue(*UNCACHED) == value
        else:
            kept = self._set_number(name, value, cure)
        if not kept:
            raise CameraError(f"The camera did not keep {name} = {value}. {cure}")

    def _allows(self, access: Any, node: Any) -> bool:
        return node is not None and bool(self._sdk.IsAvailable(node) and access(node))

    def _set_number(self, name: str, value: float, cure: str) -> bool:
        whole = isinstance(value, int)
        node = self.integer(name) if whole else self.real(name)
        low, high = node.GetMin(), node.GetMax()
        if not low <= value <= high or (whole and (value - low) % node.GetInc()):
            steps = f" in steps of {node.GetInc()}" if whole else ""
            raise CameraError(f"The camera's {name} takes {low:g} to {high:g}{steps}, not {value:g}. {cure}")
        node.SetValue(value)
        kept = node.GetValue(*UNCACHED)
        if whole:
            return bool(kept == value)
        # The sensor rounds times to its row period of some microseconds, and gain to its own steps.
        return math.isclose(kept, value, rel_tol=0.02, abs_tol=0.2 if name == "Gain" else 20)
