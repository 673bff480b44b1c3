"""Finds what is plainly a secret in a file or a text: a password, a token, a key, or a webhook's address."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from contracts_dagster.model.document import Document, Pointer, parse_document
from contracts_dagster.model.plain_passwords import plain_passwords
from contracts_dagster.model.problems import Place, Problem

REDACTED = "REDACTED"
"""Stands for what is left out. As a plain word it is valid in an address, a pattern and a SQL string."""

_NAME = (
    r"(?:pass(?:word|wd|phrase|code)|(?<![a-z])pass|pwd|secret|token|credentials?|(?<![a-z])sig|signature"
    r"|(?:api|access|account|private|secret|routing|integration|license|encryption|signing|service)[ _.-]?key"
    r"(?:[_.-]?id)?)"
)
_SECRET_NAME = re.compile(rf"(?i){_NAME}$")
_MENTION = re.compile("pass|pwd|secret|token|credential|sig|key(?<!primarykey)")
"""In lower case. Most files have none, and it is far quicker to look for than the names."""
_STAGE = r"(?:[_-](?:prod(?:uction)?|dev|test|stag(?:e|ing)|qa|uat|r[ow]|old|new))?"
_QUOTED = (
    r"""(?:\\?"(?P<double>[^"\n]{1,4000}?)\\?"|'+(?P<single>(?:[^'\n]|''(?=\w)){1,4000})'"""
    r"|[\u201c\u2018](?P<curly>[^\u201d\u2019\n]{1,4000})[\u201d\u2019])"
)
_JOINT = (
    r"=(?![>= ])|%3D|:\r?\n[ \t]{1,40}(?=[^\s:]+$)|[ \t]{0,9}(?:=>|:=|==|[:=])(?:\*\*(?= ))?[ \t]{0,9}"
    r"|(?: (?:for|of) [\w @-]{1,40}?)? (?:is|was):? | "
)
_ASSIGNED = re.compile(
    rf"""(?im)(?P<name>{_NAME}){_STAGE}(?:\\?["'`]|\*\*)?(?P<joint>{_JOINT})"""
    rf"""(?:{_QUOTED}|(?P<braced>\{{[^{{}}\n]{{1,200}}\}})|`?(?P<bare>(?:[^\s"'`]|(?<=\w)(?:"|''?)(?=\w))+))"""
)
_STAND_IN = re.compile(
    rf"(?i)\$\{{\w+(?::-)?\}}?|\$(?:(?-i:[A-Z_]+)|\w*{_NAME})$|\{{\{{|<[\w -]+>?$|[*x.…%?]+$|{REDACTED}"
    r"|(?:true|false|null|none|yes|no|[yn]|-?[01])$|[\[|>]-?$"
)
_REFERENCE = re.compile(
    r"[A-Za-z_]+(?:[.-][A-Za-z_]+)*(?:\(.*)?|[a-z]\d\.\w+|[\d.,%-]{1,5}|\d{1,4}-(?:bit|byte|digit|char(?:acter)?)s?"
    r"|(?i:(?:hmac-?)?(?:sha|md|aes|base|rsa|[ehr]s|ed|erc|utf|oauth|uuidv?|pbkdf|v)-?\d+|argon2(?:id?|d)?)"
)
"""After `token = ` or `password: `, this is a column, a function or a word of the sentence."""
_SQL_OPERAND = re.compile(
    rf"(?i)\w+\.\w*(?:{_NAME}|_key|_id|_hash)[),;]*$|(?:lower|upper|trim|coalesce|cast|hash|md5|sha\d*)\("
)
"""The other side of a join, as in `a.token=b.token`."""
_ALSO_COLUMNS = re.compile("signature|(?:account|service).?key")
"""Where these hold a secret, it is never a word or a number."""
_KNOWN_FORMS = {
    "a password in an address or a command": (
        r"://[^\s/:@'\"]{0,200}:(?!\d{1,5}[/?,;])(?P<it>[^\s'\"]{1,300})@[\w\[$]",
        r"(?i)\b(?:jdbc:oracle:\w+:|sqlplus )[^\s/@]{1,200}/(?P<it>\S{1,200})@",
        r"(?<![\w.:/+$-])(?!mailto:|jdbc:)[\w.-]{1,100}:(?P<it>[^\s/@'\"]{1,200})@"
        r"(?:[\w.-]{1,250}(?::\d{2,5}\b|/\w)|tcp\()",
        r"(?:--password | -u [\w.@-]{1,100}:|\bmysql\w* [^\n]{0,200}?-p(?<= -p))(?P<it>[^\s'\"-][^\s'\"]*)",
    ),
    "a webhook's address": (
        r"(?i)(?:\b(?:web)?hooks?\.[\w.-]{1,100}\.[a-z]{2,9}|hc-ping\.com|alert\.victorops\.com/integrations"
        r"|events\.(?:eu\.)?pagerduty\.com/(?:integration|x-ere))/(?P<it>[^\s'\"<>)]{8,})",
        # A folder of webhooks' payloads, or a page about them, has no long id in its path.
        r"(?i)/(?:incoming-?)?(?:web)?hooks?(?:b2)?/"
        r"(?P<it>(?=[\w/@-]{0,200}?(?:(?=[a-z]*\d)[a-z\d]{16}|-[a-f\d]{12}\b))[^\s'\"<>)]+)",
        r"(?i)\bapi\.telegram\.org/bot(?P<it>[^\s'\"<>)]+)",
        r"(?i)\b(?:slack|discord|tgram|telegram|pagerduty|opsgenie|msteams|workflows?|mmosts?|gchat|pover|rockets?"
        r"|wxteams|webex|zulip|splunk|victorops)://(?!(?:channel|open|app|user)\b)(?P<it>[^\s'\"<>)]+)",
    ),
    "an access key or a token": (
        r"\b(?P<it>(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|(?:xox[a-z]|xapp)-[\w-]{10,}|gh[pousr]_\w{20,}"
        r"|github_pat_\w{20,}|glpat-[\w-]{16,}|[sr]k_(?:live|test)_\w{10,}|dapi[0-9a-f]{32}|ya29\.[\w.-]{20,}"
        r"|SG\.[\w-]{16,32}\.[\w-]{16,}|eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]*)",
        r"\b(?:Bearer|Basic|(?i:authorization)\W{1,5}\w{1,20}) "
        r"(?P<it>(?=[\w.+/~-]{0,200}(?:[0-9=]|[a-z][A-Z]))[\w.+/~=-]{12,})",
        r"\b(?:SECRET|TOKEN|KEY_ID|(?i:identified by)) '{1,2}(?P<it>[^'\n]+)'",
        r"(?i)(?:(?:en|de)crypt|hmac)\w{0,20}\([^'\n]{1,200}, ?'{1,2}(?!(?:sha|md|aes)[\w-]*')(?P<it>[^'\n]+)'",
    ),
    "a private key": (r"(?s)(?P<it>-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z))",),
}
_FORMS = [(kind, re.compile(form)) for kind, forms in _KNOWN_FORMS.items() for form in forms]
_NAMED_FORMS = [
    re.compile(rf"(?i){_NAME}(?:_\w{{1,40}})?:-(?P<it>[^}}\n]+)\}}"),
    re.compile(rf"(?i){_NAME}>(?P<it>[^<\n]{{1,200}})</"),
    # In a connection string a value may hold spaces, and in a block of settings it is any one word.
    re.compile(r"(?i); ?(?:password|pwd)=(?P<it>[^;={\n'\"]{1,200});"),
    re.compile(r"(?m)^[ \t#-]{0,40}[\w.]{0,40}(?:password|passwd|pwd): +(?P<it>[^\s'\"]*[^\s'\".])[ \t]*$"),
]
_NAMED = "a password, token or key"
_PLAIN = re.compile(r"[\w ,]{0,17}")
"""Too short for a token, and without the signs of any other form."""


class Secret(NamedTuple):
    start: int
    end: int
    kind: str


def is_secret_name(name: str) -> bool:
    """Such as `password` or `apiKey`. Narrower than `is_credential`, which only has to err on the safe side."""
    return bool(_SECRET_NAME.search(name))


def secrets_in(text: str) -> list[Secret]:
    """In the order of the text. They may overlap."""
    is_mentioned = _MENTION.search(text.lower())
    if not is_mentioned and _PLAIN.fullmatch(text):
        return []
    found = [Secret(*match.span("it"), kind) for kind, form in _FORMS for match in form.finditer(text)]
    if is_mentioned:
        found += _assigned(text)
        found += [Secret(start, end, _NAMED) for start, end in plain_passwords(text)]
        found += [Secret(*match.span("it"), _NAMED) for form in _NAMED_FORMS for match in form.finditer(text)]
    return sorted(it for it in found if not _STAND_IN.match(text[it.start : it.end]))


@lru_cache(maxsize=4096)
def without_secrets_in(text: str) -> str:
    parts, position = [], 0
    for start, end, _ in secrets_in(text):
        parts += [text[position:start], REDACTED] if start >= position else []
        position = max(position, end)
    return "".join(parts) + text[position:]


def without_secrets(problem: Problem) -> Problem:
    """A message about a faulty value quotes it."""
    return replace(problem, cause=without_secrets_in(problem.cause))


def secret_warnings(document: Document) -> list[Problem]:
    """One for each line that holds a secret, comments included. None of them quotes it."""
    text, kinds = document.text, dict[int, str]()
    for secret in secrets_in(text):
        kinds.setdefault(text.count("\n", 0, secret.start) + 1, secret.kind)
    if _MENTION.search(text.lower()):
        # The document's own data lacks the keys that the standard does not have.
        written = parse_document(text, document.file)
        starts = sorted({*written.lines.values(), len(text) + 2})
        for at, kind in _in_values(written.data):
            first = written.place(at).line
            if not any(first <= line < starts[bisect_right(starts, first)] for line in kinds):
                kinds[first] = kind
    fix = "Remove it, and have it replaced: git keeps it. Credentials belong in a resource or the environment."
    return [
        Problem(Place(document.file, line), f"This line seems to hold a secret: {kind}.", fix, "warning")
        for line, kind in sorted(kinds.items())
    ]


def _assigned(text: str) -> Iterator[Secret]:
    """The values after such names. `password=x` is always one, and `password: x` unless x is a word of a sentence."""
    position = 0
    while match := _ASSIGNED.search(text, position):
        group, joint, position = match.lastgroup or "bare", match["joint"], match.end("joint")
        value, (start, end), name = match[group], match.span(group), match["name"].lower()
        joint = "=" if joint.upper() == "%3D" else joint.replace("*", "")
        in_a_sentence = joint == " " or bool(re.search(r" (?:is|was):? $", joint))
        if (in_a_sentence and not re.match("pass(?:w|phr)|pwd|api", name)) or _SQL_OPERAND.match(value):
            continue
        if _ALSO_COLUMNS.fullmatch(name) and re.fullmatch(r"(?i)[a-z_]{1,12}|\d{1,9}", value):
            continue
        if group == "bare" and joint == "=":
            value = re.split(r"[;&](?=[\w. -]+=)", value)[0]
            yield Secret(start, start + len(value if "(" in value else value.rstrip("),") or value), _NAMED)
        elif group == "bare":
            word = value.rstrip(".,;:)]}")
            is_label = joint.strip() == ":" and name.startswith(("passw", "pwd"))
            if _is_a_value(word, joint) or (is_label and re.search("[a-zA-Z][A-Z]|[a-z]_[a-z]", word)):
                yield Secret(start, start + len(word), _NAMED)
        elif group != "braced" or joint == "=":
            yield Secret(start, end, _NAMED)


def _is_a_value(word: str, joint: str) -> bool:
    if _REFERENCE.fullmatch(word) or word.startswith(("-", "(", "{", "[")) or "://" in word:
        return False
    return bool(re.search(r"^(?=.{6})(?=.*\d).*[a-z]" if joint == " " else r"\d|\w[!@#$%^&*]", word))


def _in_values(value: Any, at: Pointer = ()) -> Iterator[tuple[Pointer, str]]:
    """Those that are named as secrets, and those that hold one which the file's quotes or line breaks may hide."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        name = value.get("property") if key == "value" and at[-2:-1] == ("customProperties",) else key
        if isinstance(inner, dict | list):
            yield from _in_values(inner, (*at, key))
        elif isinstance(name, str) and is_secret_name(name) and inner and not _STAND_IN.match(str(inner)):
            yield (*at, key), _NAMED
        elif isinstance(inner, str) and _MENTION.search(inner.lower()) and (found := secrets_in(inner)):
            yield (*at, key), found[0].kind
