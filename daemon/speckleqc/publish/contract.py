"""The JSON Schema of each topic. `make schemas` runs this to write the shipped copies."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from speckleqc.records.commands import Command, RepeatReply, Reply, ResendReply
from speckleqc.records.event import Event
from speckleqc.records.presence import Offline, Online
from speckleqc.records.result import Result
from speckleqc.records.summary import Summary

FOLDER = Path(__file__).with_name("schemas")
TOPICS: dict[str, Any] = {
    "command": Command,
    "event": Event,
    "reply": Reply | RepeatReply | ResendReply,
    "result": Result,
    "status": Online | Offline,
    "summary": Summary,
}


def schema_of(topic: str) -> dict[str, Any]:
    schema = TypeAdapter(TOPICS[topic]).json_schema(
        mode="validation" if topic == "command" else "serialization"
    )
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **schema, "title": f"speckleqc/<station>/{topic}"}


if __name__ == "__main__":
    for name in TOPICS:
        (FOLDER / f"{name}.json").write_text(json.dumps(schema_of(name), indent=2) + "\n")
