"""What one load does to one table of a warehouse: DDL that changes no value first, and then steps of a transaction.

The table itself stays, and so keeps its grants, policies, comments, partitioning and clustering.
"""

import re
from dataclasses import replace

from sqlglot import exp

from contracts_dagster.engines import verifying
from contracts_dagster.engines.fitting import Layout, declared_columns, fit
from contracts_dagster.engines.measures import Rows
from contracts_dagster.engines.warehouse.storage import Step, Storage, without_collation
from contracts_dagster.engines.writing import Commit
from contracts_dagster.model import EngineError, Table, folded, match_names
from contracts_dagster.model.trees import Expr, all_of, column, dotted, equal, named, subquery

_OLD, _NEW = "old_", "new_"


class Change:
    """Making one reads and verifies the load, and writes nothing. `promised` is None for a table of our own."""

    def __init__(self, storage: Storage, commit: Commit, promised: Table | None) -> None:
        connection, casts = storage.connection, storage.casts
        self._storage, self._commit, self.is_first = storage, commit, not storage.exists(commit.target)
        self._table = Layout(Rows(commit.target), {}) if self.is_first else storage.layout(commit.target)
        kept = storage.keep(commit.rows)
        load = storage.layout(kept)
        if promised is None:
            load = self._beside_other_types(load)
        else:
            verifying.require_count(commit, storage.count(kept))
        if commit.mode == "merge":
            verifying.require_keys(connection, commit, load.rows)
        self._load, self._fit = load, fit(casts, self._table, load, commit, promised)
        declared = declared_columns(promised, load)
        for name, brought in self._fit.added.items():
            roomier = casts.for_new_column(brought, declared.get(name))
            if type_ := next((it for it in roomier if casts.holds(load.rows, load.columns[name], it)), None):
                self._fit.added[name] = type_
                if type_.spelling != brought.spelling:
                    self._fit.values[name] = casts.converted(load.columns[name], type_)
        verifying.require_partition(connection, commit, load, self._fit)
        if not self.is_first:
            storage.require_writable(commit.target, self._deciding())

    @property
    def dropped(self) -> list[str]:
        """The columns to drop once the transaction has emptied them."""
        return self._fit.dropped

    def prepare(self, table: exp.Table) -> None:
        """Gives the table the columns that the load needs."""
        storage = self._storage
        if self.is_first:
            storage.run(
                f"CREATE TABLE IF NOT EXISTS {storage.sql(table)} ({', '.join(storage.defined(self._fit.added))})"
            )
        else:
            storage.alter(table, self._fit.added, self._fit.retyped)

    def steps(self, table: exp.Table) -> list[Step]:
        storage, commit, name = self._storage, self._commit, self._storage.sql(table)
        columns, rows = ", ".join(map(storage.quoted, self._fit.values)), storage.sql(self._fit.select(self._load))
        statements = [f"INSERT INTO {name} ({columns}) {rows}"]
        fault = EngineError(
            f"{commit.count:,} rows were audited for {dotted(commit.target)}, and another number would be written. "
            "Leave the data unchanged while it is loaded"
        )
        if self.is_first or commit.mode == "append":
            pass
        elif commit.mode == "merge":
            # Each row of the load changes at least one, so the count shows whether any has changed several.
            statements, fault = [self._merge(table, columns, rows)], verifying.repeated_key(commit)
        elif commit.replacing is None:
            statements = storage.replace_all(table, columns, rows)
        else:
            going = all_of([commit.replacing.transform(self._exact), *storage.every_row(table)])
            statements.insert(0, f"DELETE FROM {name} WHERE {storage.sql(going)}")
        return [*map(Step, statements[:-1]), Step(statements[-1], commit.count, fault)]

    def _merge(self, table: exp.Table, columns: str, rows: str) -> str:
        storage, names, tests = self._storage, self._fit.names, list[Expr]()
        for own in self._commit.key:
            new: Expr = column(names[own], _NEW)
            if own == names[own]:
                new = without_collation(self._load, own, _NEW)
            tests.append(equal(without_collation(self._table, names[own], _OLD), new))
        same = storage.sql(all_of([*tests, *storage.every_row(table, _OLD)]))
        brought = {name: storage.sql(column(name, _NEW)) for name in self._fit.values}
        changes = ", ".join(f"{storage.quoted(name)} = {brought[name]}" for name in names.values())
        return (
            f"MERGE INTO {storage.sql(table)} AS {storage.quoted(_OLD)} "
            f"USING ({rows}) AS {storage.quoted(_NEW)} ON {same} "
            f"WHEN MATCHED THEN UPDATE SET {changes} "
            f"WHEN NOT MATCHED THEN INSERT ({columns}) VALUES ({', '.join(brought.values())})"
        )

    def _exact(self, node: Expr) -> Expr:
        return without_collation(self._table, node.name) if isinstance(node, exp.Column) else node

    def _deciding(self) -> list[str] | None:
        """The columns that decide which published rows change. None where all rows are replaced."""
        commit = self._commit
        if commit.mode != "replace":
            return [self._fit.names[name] for name in commit.key if commit.mode == "merge"]
        return None if commit.replacing is None else [each.name for each in commit.replacing.find_all(exp.Column)]

    def _beside_other_types(self, load: Layout) -> Layout:
        """Values that their column cannot hold go to one that is named for their type, such as `qty_string`.

        To give the column another type, the table would have to be made anew, without its owner's policies.
        """
        stored, columns, parts = self._table.columns, {}, []
        taken = set(map(folded, load.columns))
        for each in load.columns.values():
            name, suffix = each.name, "_".join(re.findall("[a-z0-9]+", each.type.spelling.lower())[:3])
            while (old := match_names([name], stored).get(name)) and not (
                stored[old].type.spelling == each.type.spelling
                or self._storage.casts.holds(load.rows, each, stored[old].type)
            ):
                name = f"{name}_" if name != each.name else self._storage.load_sql.stored_name(f"{name}_{suffix}")
                while folded(name) in taken:
                    name += "_"
            taken.add(folded(name))
            columns[name] = replace(each, name=name)
            parts.append(named(column(each.name), name))
        renamed = Layout(Rows(subquery(load.rows.select(*parts), "renamed_")), columns)
        return load if list(columns) == list(load.columns) else renamed
