import pytest

from benchmarks.verdicts import trials


@pytest.mark.parametrize("trial", trials(seed=1, count=40), ids=str)
def test_a_part_passes_only_if_it_is_good(trial):
    assert (trial.verdict(size_px=500) == "PASS") == (trial.defect is None)
