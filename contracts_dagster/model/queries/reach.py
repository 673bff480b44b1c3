"""The ways in which each dialect writes, or reaches beyond tables. Names are matched in lower case.

A function of the user's own is allowed, as a view is: whoever made it was given the right to.
"""

import re
from collections.abc import Sequence

from sqlglot import exp

from contracts_dagster.model.queries.faults import Forbidden, Unreadable
from contracts_dagster.model.queries.tokens import Token, calls
from contracts_dagster.model.sql_dialects import family
from contracts_dagster.model.trees import Expr

_STATEMENTS = re.compile(
    "insert|update|delete|merge|upsert|replace|create|alter|drop|undrop|truncate|rename|exchange|grant|revoke|copy|put"
    "|get|remove|load|unload|export|import|attach|detach|install|call|exec|execute|do|begin|declare|set|unset|reset|use"
    "|pragma|optimize|vacuum|refresh|restore|backup|system|kill|lock|comment|cache|msck|add|for|while|loop|if|assert"
    "|checkpoint|force"
)
_DUCKDB_ROW_MAKERS = re.compile("range|generate_series|unnest|json_each|json_tree|repeat")
_ROW_MAKERS = re.compile(
    rf"{_DUCKDB_ROW_MAKERS.pattern}|generate_subscripts|jsonb?_(each|array_elements)(_text)?|jsonb?_object_keys"
    "|jsonb?_to_record(set)?|jsonb_path_query|regexp_(matches|split_to_table)|string_to_table|json_?table|flatten"
    "|(strtok_)?split_to_table|generator|numbers|zeros|values|sequence|stack|json_tuple|string_split|open_?j_?s_?o_?n"
    "|(pos|variant_)?explode(_outer)?|inline(_outer)?"
)
"""Of all dialects together, since each server of a contract reads the rules that are meant for another."""
_DUCKDB = re.compile(
    r"read_\w+|\w+_scan|\w+_attach|\w+_query|\w+_execute|parquet_\w+|sniff_csv|glob|query|query_table|getenv|nextval"
    r"|setval|setseed|write_log|current_setting|set_config|dblink\w*|pg_(?!typeof)\w+|lo_\w+|java_method|\w*reflect"
)
_EVERYWHERE = (
    r"read_(csv|json|ndjson|parquet|text|blob|xlsx)\w*|getenv|nextval|setval|setseed|write_log|current_setting"
    r"|set_config|dblink\w*|java_method|(try_)?reflect|lo_(import|export|get|put|open|creat|create|unlink|from_bytea)"
    r"|pg_(?!(typeof|input_is_valid|size_pretty|(column|table|indexes|(total_)?relation)_size)$)\w+"
)
_CLICKHOUSE_SCALARS = (
    r"file|dict(get|has|isin)\w*|joinget\w*|catboostevaluate|hascolumnintable|get(server|mergetree)?setting\w*|getmacro"
    r"|getclienthttpheader|sleep(eachrow)?|generateserialid|addressto\w+|logtrace|filesystem\w+"
    r"|ai_?(generate|classify|extract|translate|embed|filter|redact|similarity)\w*"
)
_FUNCTIONS = {
    "postgres": r"lo(read|write)|lo_truncate\w*|(query|cursor|table|schema|database)_to_xml\w*|ts_stat|ts_rewrite"
    r"|crosstab\d?|connectby|xpath_table|currval|lastval|txid_current|brin_\w*summarize\w+|gin_clean_pending_list"
    r"|postgres_fdw_\w+|http|http_(get|post|put|patch|delete|head)|(aws_\w+|azure_\w+|net|cron)\.\w+",
    "clickhouse": rf"{_CLICKHOUSE_SCALARS}|(url|file|s3|hdfs|azureblobstorage)(cluster)?|remote(secure)?|executable"
    r"|cluster(allreplicas)?|gcs|oss|cosn|mysql|postgresql|sqlite|mongodb|redis|jdbc|odbc|hive|arrowflight|ytsaurus"
    r"|(iceberg|deltalake|hudi|paimon)(s3|azure|hdfs|local)?(cluster)?|merge|dictionary|view(ifpermitted)?|input|loop",
    "snowflake": r"system\$.*|identifier|getvariable|getnextval|get_ddl|get_presigned_url|build_\w+_url|result_scan"
    r"|get_stage_location|get_(absolute|relative)_path|(try_)?to_file|to_query|ai_\w+|snowflake\.(cortex|ml)\.\w+",
    "bigquery": r"external_query|external_object_transform|(ml|ai|obj)\.\w+|keys\.keyset_chain",
    "spark": r"read_(files|kafka|kinesis|pubsub|pulsar|state\w+)|(try_)?secret|list_secrets|http_request|identifier"
    r"|ai_\w+|vector_search|remote_query|cloud_files\w*",
    "trino": r"ai_\w+",
    "tsql": r"open(rowset|query|datasource)|[sx]p_\w+",
    "mysql": r"load_file|sleep|benchmark|get_lock|sys_(exec|eval)",
    "oracle": r"(utl|dbms)_\w+\.\w+|httpuritype|bfilename",
}
_PHRASES = {
    "clickhouse": {r"settings \S+ =": "it changes settings"},
    "snowflake": {
        r"(from|join|,) @": "it reads a stage",
        r"->> [^\W\d]\S* [^\s=<>!)]+": "it holds a pipe of statements",
        r"\. nextval": "it advances a sequence",
        r"! \w+ \(": "it calls a method of a model or a service",
    },
    "spark": {"using '": "it runs a script"},
}
"""Over a rule's tokens with a space between them, and `'` for whatever is in quotes."""
_FOREIGN_MARKS = {"snowflake": r"@|->>|\$(?! \d)", "bigquery": "@"}
"""There they reach a stage, another statement or a variable. In another dialect they are harmless operators."""
_FILE_NAME = re.compile(
    r"[/\\*:]|\.(csv|tsv|txt|parquet|json|jsonl|ndjson|gz|zst|xlsx|db|ddb|duckdb|arrow|avro)$", re.I
)
_SPARK_FORMATS = re.compile(r"(?i)csv|json|parquet|orc|text|avro|xml|excel|binaryfile|image|libsvm|jdbc|delta|.*\..*")


def vet_tokens(tokens: Sequence[Token], dialect: str) -> None:
    """Raises Forbidden. It needs no tree, so it also judges a rule that cannot be parsed."""
    keys, base_dialect = [token.key or "'" for token in tokens], family(dialect)
    if ";" in keys:
        raise Forbidden(f"it holds {keys.count(';') + 1} statements")
    spaced = f" {' '.join(keys)} "
    if _STATEMENTS.fullmatch(next((key for key in keys if key != "("), "")) or re.search(
        r"(?<!\.)(?<! as) into ", spaced
    ):
        raise Forbidden("it is not a read-only SELECT")
    for phrase, cause in _PHRASES.get(base_dialect, {}).items():
        if re.search(f" {phrase} ", spaced):
            raise Forbidden(cause)
    for at, token in calls(tokens):
        parts = _qualified(tokens, at)
        if any(_is_outside(".".join(parts[first:]), base_dialect) for first in range(len(parts))):
            raise Forbidden(f"it calls {'.'.join(parts)}, which reaches outside the tables")
        inside = [*keys[at + 2 : at + 4], "", ""]
        if token.key == "table" and not (_ROW_MAKERS.fullmatch(inside[0]) and inside[1] == "("):
            raise Forbidden(f"it reads from TABLE({''.join(each.text for each in tokens[at + 2 : at + 3])[:40]}...)")


def vet_hidden_names(tokens: Sequence[Token], dialect: str) -> None:
    """Raises Unreadable for what the parser takes for a column, and the server may take for a function or a table."""
    for at, token in enumerate(tokens):
        before = " ".join(each.key for each in tokens[max(at - 2, 0) : at])
        if dialect == "postgres":
            # `('a').f` is `f('a')`.
            hidden = before.endswith(".") and _is_outside(token.bare, dialect)
        else:
            passed = dialect == "clickhouse" and re.search(r"\bapply( \()?$|^(array|map)\w+ \($", before)
            hidden = bool(passed and re.fullmatch(_CLICKHOUSE_SCALARS, token.bare))
        whole_table = re.fullmatch(r"(\(|union|all|distinct|except|intersect) table", before)
        marked = token.kind == "mark" and re.match(
            _FOREIGN_MARKS.get(dialect, "$"), " ".join(t.key for t in tokens[at : at + 2])
        )
        if hidden or marked or (whole_table and token.kind in ("word", "name")):
            raise Unreadable(f"with certainty near `{token.text[:40]}`")


def vet_tree(tree: Expr, dialect: str, own: str) -> None:
    """Raises Forbidden, or Unreadable. `own` is the name of the rule's table, which may look like a file's."""
    writes = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command, exp.Copy, exp.Set, exp.Pragma, exp.NextValueFor)
    if isinstance(tree, exp.Condition | exp.Alias) and not isinstance(tree, exp.Query) and not tree.find(*writes):
        raise ValueError("it is an expression, and no SELECT")
    if not isinstance(tree, exp.Query) or tree.find(*writes):
        raise Forbidden("it is not a read-only SELECT")
    if dialect == "duckdb":
        _vet_duckdb(tree, own)
        return
    if any(query.args.get("settings") or query.args.get("format") for query in tree.find_all(exp.Query)):
        raise Forbidden("it changes settings")
    for source in tree.find_all(exp.Table, exp.Lateral):
        inner = source.this.expression if isinstance(source.this, exp.Dot) else source.this
        if isinstance(inner, exp.Func):
            # What is inside TABLE(...) is vetted among the tokens.
            if (name := _function_name(inner)) != "table" and not _ROW_MAKERS.fullmatch(name):
                raise Forbidden(f"it reads from the function {name}")
        elif isinstance(source, exp.Table) and (source.name != own or source.db):
            _vet_name(source, dialect)
    if dialect == "clickhouse" and (test := next((t for t in tree.find_all(exp.In) if _may_be_table(t)), None)):
        raise Unreadable(f"with certainty near `{test.sql(dialect)[:60]}`, where IN needs a list or a SELECT")


def _vet_duckdb(tree: Expr, own: str) -> None:
    for function in tree.find_all(exp.Func):
        if _DUCKDB.fullmatch(name := _function_name(function)) and not isinstance(function, exp.Glob):
            raise Forbidden(f"it calls {name}, which reaches outside the tables")
    for source in tree.find_all(exp.Table):
        if isinstance(source.this, exp.Func):
            if not _DUCKDB_ROW_MAKERS.fullmatch(name := _function_name(source.this)):
                raise Forbidden(f"it reads from the function {name}")
        elif _FILE_NAME.search(".".join(part.name for part in source.parts)) and source.name != own:
            raise Forbidden(f"it reads the file {source.sql('duckdb')}")


def _vet_name(source: exp.Table, dialect: str) -> None:
    name, in_spark = ".".join(part.name for part in source.parts), family(dialect) == "spark"
    # In another dialect, what BigQuery takes for a path with a wildcard is one name.
    may_be_file = (in_spark and not source.catalog) or not source.db
    if re.search(r"[/\\@]", name) or (may_be_file and _FILE_NAME.search(source.name.rstrip("*"))):
        raise Forbidden(f"it reads the file {name}")
    by_format = in_spark and not source.catalog and _SPARK_FORMATS.fullmatch(source.db)
    if by_format or not all(isinstance(part, exp.Identifier) for part in source.parts):
        raise Unreadable(f"with certainty near `{name[:60]}`, which may be no table")


def _may_be_table(test: exp.In) -> bool:
    field = test.args.get("field")
    return field is not None and not isinstance(field, exp.Array | exp.Tuple)


def _is_outside(name: str, base_dialect: str) -> bool:
    return bool(re.fullmatch(_EVERYWHERE, name) or re.fullmatch(_FUNCTIONS.get(base_dialect, _EVERYWHERE), name))


def _qualified(tokens: Sequence[Token], last: int) -> list[str]:
    first = last
    while first >= 2 and tokens[first - 1].key == ".":
        first -= 2
    return ".".join(token.bare for token in tokens[first : last + 1 : 2]).split(".")


def _function_name(function: exp.Func) -> str:
    if isinstance(function, exp.GenerateSeries):
        return "generate_series"
    return (function.name if isinstance(function, exp.Anonymous) else function.sql_name()).lower()
