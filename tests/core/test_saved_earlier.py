"""What an earlier release saved opens as it was fitted."""

import pytest

from egm_core import load
from tests.tables import ROOT

SAVED = ROOT / "tests" / "data" / "saved_0.2.0"
FITS = sorted(path.name for path in SAVED.glob("*.egm") if path.stem != "comparison")


@pytest.mark.parametrize("name", FITS)
def test_a_fit_has_the_cells_that_gave_its_deviance(name):
    result = load(SAVED / name)
    residuals = result.to_frame("cells")["deviance"]
    assert result.version == "0.2.0"
    assert (residuals**2).sum() == pytest.approx(result.deviance, rel=1e-5)
    assert f"{result.deviance:.4f}" in result.summary()


def test_a_comparison_keeps_its_recommendation():
    found = load(SAVED / "comparison.egm")
    assert "lowest BIC" in found.reason
    assert found.reason in " ".join(found.summary().split())
