"""ODCS files as frozen values: contracts, clauses, consumers, and the reports and verdicts made from them."""

from contracts_dagster.model.consumer import Consumer, Use, read_consumer
from contracts_dagster.model.contract import Compatibility, Contract, Deadline, Release, Server, ServiceLevel
from contracts_dagster.model.dialects import Builder, Ddl, Dialect, Op
from contracts_dagster.model.discovery import file_role
from contracts_dagster.model.document import Document, Pointer, parse_document, read_bytes
from contracts_dagster.model.durations import duration_words, iso_text, parse_duration, parse_moment
from contracts_dagster.model.errors import EngineError, MissingOperation, MissingTable, RuleTimeout, Unavailable
from contracts_dagster.model.graphs import reachable
from contracts_dagster.model.load_position import LoadPosition
from contracts_dagster.model.names import QUARANTINE_SCHEMA, distinct_names, folded, match_names, without_case
from contracts_dagster.model.policy import Policy, read_policy
from contracts_dagster.model.problems import ContractError, Place, Problem, counted, nearest, refusal, suggestion
from contracts_dagster.model.registry import Registry, RegistryFile, load_contract, load_contracts, try_load
from contracts_dagster.model.report import Cell, Check, Report, Sample, Status
from contracts_dagster.model.schema import Column, Step, Table, Window
from contracts_dagster.model.verdict import Occasion, Outcome, Override, Verdict
from contracts_dagster.model.versions import Bump, Version
