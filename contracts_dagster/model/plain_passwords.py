"""Finds a password that is a plain word, as in `the password is hunter`, and leaves `the password is hashed` alone."""

import re
from collections.abc import Iterator

_NAME = r"(?:pass(?:word|wd|phrase|code)|pwd)"
_CLAUSE_END = r"""(?=[.,;!)"'](?!\w)| (?:and\b|\(|[-\u2013\u2014] )|[ \t]*(?:\Z|\r?\n\s*(?:\Z|(?-i:[A-Z#-])|\w+:)))"""
_STATED = re.compile(
    rf"(?i){_NAME}(?:\*\*)?(?P<joint>(?: (?:for|of) [\w@ -]{{1,40}}?)? (?:is|was):?|:(?:\*\*)?| =) "
    rf"(?:`(?P<code>[^`\s]+)`|(?P<word>[a-z]{{2,}}(?:-[a-z]+)*){_CLAUSE_END})"
)
_COMPARED = re.compile(
    rf"""(?i){_NAME}["`]? ?(?:<>|!=|(?:not )?(?:i?like|in)\b|(?:= ?)?[en](?='))\s*\(?(?P<list>(?:'[^'\n]*',?\s*)+)"""
)
_OF_ANY_PASSWORD = re.compile(
    r"(?i)\b(?:if|whether|whose|when|where|unless|until|once|each|every|an?|any|no|their)(?: [\w'-]+){0,3} \w*$"
)
_IN_SQL = re.compile(r"(?is)(?:\b(?:select|where|join|case)\b(?!.*--[^\n]*$).*|\w\.\w*)$")
_DESCRIBES = re.compile(
    r"(?i)\w{2,}(?:ed|ing|ly|[ai]ble|ive|ous|less|ful|[ae]nt|[ae]nce|[ai]l|ic|ion|ity)|\w*crypt"
    r"|(?:tempor|(?:un)?necess|arbitr|bin|ordin)ary|(?:mandat|compuls|obligat)ory|(?:priv|separ|duplic|(?:in)?adequ)ate"
    r"|(?:in|un|non|re)?(?:set|sent|kept|held|left|lost|read|made|shown|known|given|hidden|chosen|taken|written|stolen"
    r"|forgotten|broken|safe|secure|valid|correct|complete|clear|common|unique|sure|fit)"
    r"|null|empty|blank|none|wrong|right|good|bad|fine|okay|weak|strong|short|long|simple|complex|random|old|new|stale"
    r"|fresh|legacy|obsolete|gone|due|overdue|ready|secret|public|opaque|plain|raw|(?:plain|clear|cipher)?text|hash"
    r"|digest|string|varchar|char|bytes|blob|number|integer|boolean|hex|ascii|unicode|same|here|there|below|above"
    r"|elsewhere|never|always|not|also|only|too|default|one|two|self|auto|write|per|argon|vault|todo|ours|theirs|yours"
)
"""What is said of passwords, and so is not taken for one."""


def plain_passwords(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each."""
    for match in _STATED.finditer(text):
        before, joint = text[max(match.start() - 300, 0) : match.start()], match["joint"]
        if _IN_SQL.search(before) if joint == " =" else joint[0] == " " and _OF_ANY_PASSWORD.search(before):
            continue
        if (match["code"] and joint[0] == " ") or (match["word"] and not _is_ordinary(match["word"])):
            yield match.span("code" if match["code"] else "word")
    for match in _COMPARED.finditer(text):
        for literal in re.finditer("'([^']*)'", match["list"]):
            # With other signs it is a pattern that hashes must fit.
            if literal[1].isalnum() and not _is_ordinary(literal[1]):
                yield match.start("list") + literal.start(1), match.start("list") + literal.end(1)


def _is_ordinary(word: str) -> bool:
    parts = word.split("-")
    is_short = len(word) < (5 if word.isupper() else 4)
    return is_short or (len(parts) < 3 and any(map(_DESCRIBES.fullmatch, parts))) or word.lower().endswith("ed")
