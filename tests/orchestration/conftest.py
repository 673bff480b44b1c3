import dagster as dg
import pytest

from tests.orchestration.shop import Shop


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


@pytest.fixture
def shop(tmp_path, instance):
    return Shop(tmp_path, instance)
