"""The errors of deltalake and PyIceberg, in one line and without the credentials that they may quote."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"key|secret|token|passw|credential|authorization|^header\.|connection.string", re.IGNORECASE)
_IN_URL = re.compile(r"://[^/:]*:(.*)@|://([^/:]*)@|[?&;][\w.-]*(?:key|secret|token|passw|pwd|sig)\w*=([^&;]*)", re.I)
_SHORT = 8
"""A shorter secret is hidden only where it stands as a word."""


def cause_of(error: BaseException, *settings: Mapping[str, object]) -> str:
    """No secret of these settings is left in it, and no URL has a password, or a query, which may be a signature."""
    words = re.sub(r"\x1b\[[0-9;]*m|↳", "", str(error).partition(". Detail: Python exception")[0])
    secrets = {form for each in settings for secret in _secrets(each) for form in _forms(secret)}
    for secret in sorted(secrets, key=len, reverse=True):
        pattern = re.escape(secret)
        words = re.sub(pattern if len(secret) >= _SHORT else rf"(?<!\w){pattern}(?!\w)", "***", words)
    words = re.sub(r"(?<=://)[^\s/]*:[^\s/]*@", "", " ".join(words.split()))
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", words).rstrip(".") or type(error).__name__


def _secrets(settings: Mapping[str, object], within: str = "") -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _secrets(value, f"{within}{name}.")
        elif _SECRET_NAME.search(f"{within}{name}"):
            yield str(value)
        else:
            yield from (part for found in _IN_URL.findall(str(value)) for part in found)


def _forms(secret: str) -> set[str]:
    """A client may decode a secret, or take it apart: `id:secret`, or a password with an `@` that is not escaped."""
    wholes = {secret.strip(), unquote(secret).strip(), repr(secret)[1:-1]} - {""}
    return wholes | {part for whole in wholes for part in re.split(r"[\s:;&@/?#=]", whole) if len(part) > 3}
