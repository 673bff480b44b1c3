"""What publishing needs of a schema registry."""

from abc import ABC, abstractmethod

from contracts_dagster.model.contract import Compatibility
from contracts_dagster.model.schema import Table


class Incompatible(Exception):
    """The registry holds a schema that this one may not follow."""


class SchemaRegistry(ABC):
    """An open client, for schemas of one format. A fault of any other kind leaves `connect` as a ContractError."""

    @abstractmethod
    def subject_for(self, table: Table) -> str:
        """The name under which its own serializers look for a topic that is named like the table."""

    @abstractmethod
    def mode_name(self, compatibility: Compatibility) -> str: ...

    @abstractmethod
    def latest(self, subject: str) -> str | None:
        """The text of the newest schema. None if the subject has none."""

    @abstractmethod
    def version_of(self, subject: str, schema: str) -> int | None: ...

    @abstractmethod
    def mode(self, subject: str) -> str | None:
        """The subject's own mode, if it has one."""

    @abstractmethod
    def set_mode(self, subject: str, mode: str) -> None: ...

    @abstractmethod
    def ask(self, subject: str, schema: str, mode: str | None) -> None:
        """Raises Incompatible if `add` would. It changes nothing."""

    @abstractmethod
    def add(self, subject: str, schema: str, mode: str) -> int:
        """The new version. `mode` is for a registry that takes it with a subject's first schema."""
