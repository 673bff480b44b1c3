"""Column types: one vocabulary, spelled per dialect."""

from contracts_dagster.model.types.declared import LOGICAL_TYPES, DeclaredType, declared_type, type_words
from contracts_dagster.model.types.type_map import COMMON_TYPES, TypeMap
from contracts_dagster.model.types.vocabulary import NESTED, NUMERIC, TYPES, ColumnType, Family, decimal
