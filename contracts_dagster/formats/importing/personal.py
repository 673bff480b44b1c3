"""Whether a column looks personal, by its name or its values. A false alarm only costs a proposed enum."""

import re
from collections.abc import Sequence
from itertools import pairwise

_PERSONAL = re.compile(
    r"e?mail|(tele|cell|mobile)?phone|tel|telefon|mobile|fax|msisdn|ssn|sin|nino|passport|iban|bic|cvv|pan|dob"
    r"|birth(day|date|place)?|born|(sur|first|last|full|given|family|middle|maiden|nick|user|fore|vor|nach|f|l)name"
    r"|(first|last|full|given|family|middle|maiden|user|customer|client|contact|patient|employee|person|display)_name"
    r"|address|addr|adresse|street|zip(code)?|post(al)?_?code|ip(v[46])?|mac|imei|gender|sex|race|ethnic(ity)?"
    r"|religion|nationality|citizenship|marital|sexual|political|disability|diagnosis|medication|blood|salary|wage"
    r"|income|password|passwd|pwd|secret|token|api_key|(credit_)?card_(number|no|num)|credit_card|account_(number|no)"
    r"|(tax|national)_(id|number)|social_security|licen[cs]e_(plate|number)|drivers?_licen[cs]e|login|pii"
)
_ABOUT_PEOPLE = re.compile(
    r"\w*name|nom|prenom|nombre|apellido|by|user|customer|client|person|patient|employee|member|contact|owner|author"
    r"|manager|assignee|reviewer|approver|agent|rep|salesperson|driver|doctor|buyer|seller|sender|recipient|holder"
    r"|passenger|guest|student|teacher|city|town|age|health|note|comment|remark|message|text|description|title"
)
_CATEGORY = ("type", "status", "state", "tier", "segment", "category", "kind", "class", "level", "role", "plan")
_PERSONAL_VALUE = re.compile(
    r"[^\s@]+@[^\s@]+\.\w{2,}"  # email
    r"|\+[0-9][0-9 ()./-]{7,}|\(?\b[0-9]{3}[) .-]+[0-9]{3}[ .-][0-9]{4}\b"  # phone
    r"|\b[0-9]{3}-[0-9]{2}-[0-9]{4}\b"  # social security number
    r"|^[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[0-9]{1,3})?$"  # IBAN
    r"|^[0-9]{4}(?:[ -][0-9]{4}){3}$"  # card
    r"|^(?:[0-9]{1,3}\.){3}[0-9]{1,3}$"  # IP address
)


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def _named(name: str, pattern: re.Pattern[str]) -> bool:
    parts = words(name)
    terms = [*parts, *(f"{first}_{second}" for first, second in pairwise(parts))]
    return any(pattern.fullmatch(term) or pattern.fullmatch(re.sub("e?s$", "", term)) for term in terms)


def is_personal(name: str, values: Sequence[str] = ()) -> bool:
    """Whether the column is clearly personal. It is then classified, which keeps its values out of samples."""
    return _named(name, _PERSONAL) or any(_PERSONAL_VALUE.search(value[:500]) for value in values)


def may_be_personal(name: str, values: Sequence[str]) -> bool:
    """Whether its values are unsafe to copy: it is about people, or they look like personal names or numbers."""
    if is_personal(name, values) or any(len(re.findall("[0-9]", value)) > 5 for value in values):
        return True
    if "".join(words(name)[-1:]) in _CATEGORY:
        return False
    return _named(name, _ABOUT_PEOPLE) or 2 * sum(map(_reads_like_a_name, values)) > len(values)


def _reads_like_a_name(value: str) -> bool:
    parts = re.split(r"[ ,.]+", value.strip(" ."))
    return len(parts) > 1 and ((parts[0][:1].isupper() and parts[-1][:1].isupper()) or "." in value)
