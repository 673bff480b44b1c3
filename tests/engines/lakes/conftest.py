import pytest

from tests.engines.enrolment import harness
from tests.lakes import Lake


def _lake(name):
    with harness(name).database() as target:
        yield Lake(name, target)


@pytest.fixture(params=["delta", "iceberg"])
def lake(request):
    yield from _lake(request.param)


@pytest.fixture
def delta():
    yield from _lake("delta")


@pytest.fixture
def iceberg():
    yield from _lake("iceberg")
