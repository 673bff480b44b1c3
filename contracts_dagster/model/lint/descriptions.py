"""Whether a column's description tells a consumer anything."""

import re

from contracts_dagster.model.schema import Column, Table

_FILLER = re.compile(
    r"a|an|the|this|that|its|is|of|for|in|to|it|s|column|field|property|attribute|value|data|description|holds"
    r"|contains|stores|represents|todo|tbd|n|na|none|fixme|xxx"
)


def words_in(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text).casefold())


def says_nothing(column: Column, table: Table) -> bool:
    """Whether its description has no word beyond filler and the names of the column and its table."""

    def words(text: str) -> set[str]:
        return {word.removesuffix("s") for word in words_in(text) if not _FILLER.fullmatch(word)}

    return not words(column.description) - words(f"{column.path} {column.physical_name} {table.name}")
