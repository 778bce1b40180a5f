import re
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.figures import figure, result_of, store_results
from support.station import write_station

from speckleqc.cli import main
from speckleqc.errors import InputError
from speckleqc.health import Health
from speckleqc.records.reasons import Reason
from speckleqc.report import document
from speckleqc.store.database import Database
from speckleqc.store.history import History, Query

LOT = {"lot": '<script>"시편"</script>'}


def words(html):
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]+>", " ", html, flags=re.DOTALL).split())


@pytest.fixture
def history(tmp_path):
    values = [*np.tile([0.4, 0.6], 49), 1.5, 1.5]
    results = [result_of(figure(each, "<b>.max"), result_id=n, tags=LOT) for n, each in enumerate(values, 1)]
    results.append(result_of(figure(9.0), result_id=101, reasons=[Reason(code="overrun", message="")]))
    with closing(Database(tmp_path, Health())) as database:
        store_results(database, results)
    return History(tmp_path), values


def test_a_lots_report_has_its_yield_reasons_and_ppk_as_text(history):
    history, values = history
    html = document.report_html(history, Query(tags=LOT), "line-1")
    ppk = (1 - np.mean(values)) / (3 * np.std(values, ddof=1))
    assert "Yield 98% Parts 100 PASS 98 FAIL 2 INVALID 0" in words(html)
    assert "Displacement limit 2 100%" in words(html) and "Overrun" not in html
    assert re.search(rf"max 1 mm 100 0.52 \S+ 0.4 1.5 2 {ppk:.2f}", words(html))
    assert "<script>" not in html and "<b>.max" not in html and "시편" in html
    assert not re.search(r"(src|href)=\"(?!data:)", html)


def test_a_report_says_what_it_leaves_out(history):
    history, _ = history
    assert "Only the" not in document.report_html(history, history.pinned(Query()), "line-1")
    some = Query(recipe=history.first(Query()).recipe, last_id=98)
    assert f"Only the recipe {some.recipe} Only the results 1 to 98" in words(
        document.report_html(history, some, "l")
    )


def test_no_parts_or_too_many_are_refused(history, monkeypatch):
    with pytest.raises(InputError, match="No result matches"):
        document.report_html(history[0], Query(tags={"lot": "other"}), "line-1")
    monkeypatch.setattr(document, "MAX_PARTS", 100)
    with pytest.raises(InputError, match="101 results match"):
        document.report_html(history[0], Query(), "line-1")


def test_the_results_of_the_first_release_are_reported_with_their_pictures(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "formats/version-1/data", tmp_path / "data")
    config = write_station(tmp_path)
    assert main(["report", str(config), "--out", str(tmp_path / "lot.html")]) == 0
    html = (tmp_path / "lot.html").read_text("utf-8")
    assert "Yield 50%" in words(html) and "max (px) max 2 px 2" in words(html)
    assert html.count("data:image/jpeg") == 4
    assert main(["report", str(config), "--out", str(config)]) == 2
