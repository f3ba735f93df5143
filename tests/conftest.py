import pytest

from egm_core.kernels import choice


@pytest.fixture(params=["dense", "swept"])
def either_method(request, monkeypatch):
    """Runs a test twice: as a small table is fitted, and as a large one would be."""
    if request.param == "swept":
        monkeypatch.setattr(choice, "fits_densely", lambda *_: False)
