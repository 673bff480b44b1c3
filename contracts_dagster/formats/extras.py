"""Libraries that are installed only by those who need them."""

from collections.abc import Iterator
from contextlib import contextmanager

from contracts_dagster.model import refusal
from contracts_dagster.model.problems import install_extra


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Turns a failed import inside the block into a message that names the extra."""
    try:
        yield
    except ImportError as error:
        cause = f"This needs the extra `{extra}`: {error.name or 'one of its libraries'} is not installed."
        raise refusal(extra, cause, install_extra(extra)) from None
