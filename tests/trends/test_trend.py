import time
from contextlib import closing
from datetime import datetime, timezone

import numpy as np
import PIL.Image
import pytest
from matplotlib.figure import Figure
from support.figures import figure, result_of, store_results

from speckleqc.health import Health
from speckleqc.pictures import save_series
from speckleqc.pictures.series import draw_series
from speckleqc.rules.process_alarms import Drift
from speckleqc.store.database import Database
from speckleqc.store.history import History, Query
from speckleqc.trends.gathering import Table
from speckleqc.trends.sketch import sketch


def trends_of(folder, parts, first_s=1.8e9, period_s=1):
    """`parts` has each part's figures."""
    results = [
        result_of(*each, result_id=n + 1, time_s=first_s + n * period_s) for n, each in enumerate(parts)
    ]
    with closing(Database(folder, Health())) as database:
        store_results(database, results)
        drift = Drift("carton", database, Health())
        for result in results[:100]:
            drift.on_result(result)
    return Table(History(folder), History(folder).stream_measured(Query())).chosen((), 9)


def test_the_figure_that_rejected_parts_leads_with_each_parts_own_limit(tmp_path):
    seam = [figure(0.1, "seam.max", 0.4), figure(None, "seam.max", 0.4), figure(0.3, "seam.max", 0.2)]
    trends = trends_of(tmp_path, [[figure(0.5), each, figure(None, "ra")] for each in seam])
    assert [trend.name for trend in trends] == ["seam.max", "max"]
    draw_series(picture := Figure(), trends)
    lines = {line.get_label(): line.get_ydata() for line in picture.axes[0].lines}
    assert picture.axes[0].get_title() == "seam.max (mm), max 0.2 mm"
    assert (list(lines["limit"]), list(lines["FAIL"])) == ([0.4, 0.4, 0.2], [0.3])


def test_a_wild_part_neither_flattens_a_drift_nor_is_thinned_away(tmp_path):
    values = np.r_[np.full(50, 0.3), np.linspace(0.3, 0.93, 2950)]
    values[1234] = 35
    (trend,) = trends_of(tmp_path, [[figure(value)] for value in values])
    thin = trend.thinned(300)
    assert trend.scale == thin.scale == pytest.approx((0, 1), abs=0.1)
    assert len(thin.ids) <= 302 and 1235 in thin.ids
    assert trend.control_high[-1] == pytest.approx(0.475) and trend.average[-1] > 0.475


def test_times_are_local_on_both_sides_of_a_change_of_daylight_saving(tmp_path, monkeypatch):
    noon_s = datetime(2027, 3, 27, 12, tzinfo=timezone.utc).timestamp()
    (trend,) = trends_of(tmp_path, [[figure(0.5)]] * 2, noon_s, 86400)
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
            time.tzset()
            assert [each.hour for each in trend.local_times.tolist()] == [13, 14]
    finally:
        time.tzset()


@pytest.mark.parametrize("values", [[], [None], [0.0], [0.0, None, 0.0], [1e-9, 1e9]])
def test_a_poor_series_is_still_drawn(tmp_path, values):
    trends = trends_of(tmp_path, [[figure(value, limit=0)] for value in values])
    save_series(tmp_path / "a.png", trends)
    assert np.ptp(PIL.Image.open(tmp_path / "a.png").convert("L")) > 200
    assert not any("nan" in sketch(trend) for trend in trends)
