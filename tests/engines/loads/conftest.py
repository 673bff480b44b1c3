import pytest

from contracts_dagster.engines.registry import engines
from tests.engines.enrolment import enrolled, harness
from tests.engines.loads.tables import MODES, has_lists
from tests.engines.test_publishing import Warehouse


@pytest.fixture(scope="module", params=enrolled(has_lists, without="SHARES_WRITER"))
def database(request):
    """Of each engine whose writer has every mode, and that has lists, which diverted rows need."""
    with harness(request.param).database() as target:
        with engines()[request.param].connect(target) as connection:
            modes = engines()[request.param].writer(connection).modes
        if not set(MODES) <= set(modes):
            pytest.skip(f"{request.param} only has the modes {modes}")
        yield request.param, target


@pytest.fixture
def warehouse(database):
    return Warehouse(*database)
