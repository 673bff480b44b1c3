"""Writes plain data as YAML or JSON."""

import json
import re
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any

import yaml

from contracts_dagster.model.clauses import Value


@dataclass(frozen=True)
class Spelled:
    """A number as its author wrote it: `1.10`, `007`."""

    text: str


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


class _QuickDumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    ignore_aliases = _Dumper.ignore_aliases


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    # PyYAML quotes by YAML 1.1, in which 08, 0o7 and 1e3 are not numbers. It also reads back U+0085 as a space.
    numeric = re.fullmatch(r"[-+.0-9][-+.0-9eEo]*", text) and text.count(".") < 2 and text[1:].count("-") < 2
    style = '"' if re.search("[\x85\u2028\u2029]", text) else "|" if "\n" in text else "'" if numeric else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _mapping(dumper: _Dumper, mapping: dict[str, Any]) -> yaml.Node:
    short = mapping.keys() <= {"value", "property"} and not any(isinstance(v, dict) for v in mapping.values())
    return dumper.represent_mapping("tag:yaml.org,2002:map", mapping.items(), flow_style=short)


def _decimal(dumper: _Dumper, number: Decimal) -> yaml.Node:
    text = f"{number:f}"
    return dumper.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in text else 'int'}", text)


def _spelled(dumper: _Dumper, number: Spelled) -> yaml.Node:
    # With the tag that the bare text has anyway, neither a tag nor quotes are written.
    tag = dumper.resolve(yaml.ScalarNode, number.text, (True, False))  # type: ignore[no-untyped-call, unused-ignore]
    return dumper.represent_scalar(tag, number.text)


for _dumper in (_Dumper, _QuickDumper):
    _dumper.add_representer(str, _text)
    _dumper.add_representer(dict, _mapping)
    _dumper.add_representer(Decimal, _decimal)
    _dumper.add_representer(Spelled, _spelled)


def to_yaml(data: Any, *, quick: bool = False) -> str:
    """YAML that means the same in versions 1.1 and 1.2. `quick` uses libyaml, which does not indent lists."""
    return yaml.dump(data, Dumper=_QuickDumper if quick else _Dumper, sort_keys=False, allow_unicode=True, width=120)


def json_value(value: Value) -> str | bool | int | float:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value.isoformat() if isinstance(value, date | time) else value


def to_json(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"
