"""The JSON that the set-up page sends."""

from typing import TypeVar

from flask import abort, request
from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")


def body(kind: type[T]) -> T:
    try:
        return TypeAdapter(kind).validate_json(request.get_data())
    except ValidationError as error:
        problem = error.errors()[0]
        abort(400, f"{'.'.join(map(str, problem['loc'])) or 'The request'}: {problem['msg']}.")
