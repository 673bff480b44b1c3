"""Which addresses in a contract may become links."""

import re
from urllib.parse import urlsplit


def is_web_address(url: str) -> bool:
    """Browsers drop control characters and take a backslash for a slash, so an address with either is not one."""
    if not re.fullmatch(r"https?://[^\s\\\x00-\x1f\x7f]+", url, re.IGNORECASE):
        return False
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return bool(parts.hostname) and "@" not in parts.netloc


def is_link(url: object) -> bool:
    """Every other address is shown as text."""
    return isinstance(url, str) and (is_web_address(url) or bool(re.fullmatch(r"mailto:[\w.+%-]+@[\w.-]+", url)))


def without_password(url: str) -> str:
    return re.sub(r"(?<=//)[^/?#]*@", "", url)
