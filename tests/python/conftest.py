import os

import multiway as mw
import pytest


@pytest.fixture(scope="session")
def gpu():
    if not mw.devices().adapters:
        if "gpu" in os.environ.get("MULTIWAY_REQUIRE", "").split(","):
            pytest.fail("gpu is missing")
        pytest.skip("there is no GPU")
    return "gpu"


@pytest.fixture(params=["cpu", "reference", "gpu"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "gpu" else request.param


@pytest.fixture(scope="session")
def data():
    return mw.simulate((14, 9, 6), "cp", 2).data
