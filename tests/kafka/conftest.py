import os

import pytest

from tests.kafka.servers import Cluster, Registry


@pytest.fixture(autouse=True)
def no_cluster_of_the_developers(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("KAFKA_", "SCHEMA_REGISTRY_", "CONTRACTS_KAFKA_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def cluster():
    return Cluster()


@pytest.fixture
def topic(cluster):
    return cluster.topic()


@pytest.fixture
def registry(monkeypatch, no_cluster_of_the_developers):
    registry = Registry()
    monkeypatch.setenv("SCHEMA_REGISTRY_URL", registry.url)
    yield registry
    registry.close()
