"""Results that have figures and no field."""

import time

from speckleqc.records import time_text
from speckleqc.records.figure import Figure
from speckleqc.records.reasons import Reason
from speckleqc.records.result import RecipeName, Result
from speckleqc.store.schema import Rows


def figure(value, name="max", limit=1.0, unit="mm"):
    return Figure(name=name, value=value, unit=unit, limit=limit)


def result_of(*figures, result_id=1, recipe="carton", time_s=None, **keys):
    reasons = [
        Reason(code="displacement_limit", message=f"{each.name} is over.", figure=each.name)
        for each in figures
        if each.judged and (each.value or 0) > each.limit
    ]
    known = {"station": "s", "part_id": None, "source": "simulated", "reasons": reasons} | keys
    return Result(
        id=result_id,
        time=time_text(time.time() if time_s is None else time_s),
        recipe=RecipeName(name=recipe, digest="d"),
        verdict="FAIL" if reasons else "PASS",
        figures=list(figures),
        **known,
    )


def store_results(database, results):
    with database.transaction() as connection:
        for result in results:
            Rows.of(result).insert(connection)
