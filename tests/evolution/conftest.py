import os

import pytest

from tests.evolution.project import Keys, Project


@pytest.fixture(autouse=True)
def _no_personal_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "GITHUB_", "SSH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def project(tmp_path, monkeypatch, cli):
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Project(root, cli)


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    return Keys(tmp_path_factory.mktemp("keys"))
