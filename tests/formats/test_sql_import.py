"""`contracts import sql`."""

import random
from collections import Counter

import duckdb
import pyarrow as pa
import pytest

from contracts_dagster import check
from contracts_dagster.formats import export
from contracts_dagster.model import ContractError
from tests.formats.samples import everything, imported, promises

COLUMNS = {
    "n": ("INTEGER", ["0", "1", "2", "6", "-3"]),
    '"A b"': ("VARCHAR", ["'a'", "'ab'", "''", "'it''s'", "'B1'"]),
    "x": ("DECIMAL(4,1)", ["0.5", "2.0", "-1.5"]),
    "day": ("DATE", ["'2030-01-01'", "'2030-06-01'"]),
}
CHECKS = [
    *("n > 0", "n >= 1", "0 <= n", "n < 2", "n BETWEEN 1 AND 6", "n NOT BETWEEN 1 AND 2", "n IN (1, 2, -3)", "n = 1"),
    *("n IN (1, NULL)", "n % 2 = 0", "n % 3 = 0", "n > 0.5", "n IS NOT NULL", "n IS NULL OR n > 1", "n / 4 > 0"),
    *("n = 0 OR n = 6", "n <> 2", "NOT (n > 1)", "x > n", "x <= 2 AND x > -1", "x IN (0.5, 2)", "n IS NULL OR x > 0"),
    *("coalesce(n, 0) > 0", "(n IS NOT NULL) = (x IS NULL)", "day >= '2030-02-01'", "day < DATE '2030-06-01'"),
    *("$ <> ''", "length($) > 1", "length($) <= 2", "$ IN ('a', 'it''s')", "$ NOT IN ('a')", "$ LIKE 'a%'", "$ > 'a'"),
    *("regexp_matches($, '^[a-z]+$$')", "$ ~ 'a|B1'", "regexp_matches($, 'b', 'i')", "$ = lower($)", "n IS NULL"),
]
PARENT = "CREATE TABLE p (n INTEGER PRIMARY KEY, x DECIMAL(4,1), UNIQUE (n, x));"
PARENTS = "INSERT INTO p VALUES (0, 0.5), (1, 2.0), (2, NULL), (6, 0.5);"


def drawn_script(draw):
    def condition():
        return draw.choice(CHECKS).replace("$$", "\0").replace("$", '"A b"').replace("\0", "$")

    def key():
        return ", ".join(draw.sample(list(COLUMNS), draw.choice([1, 2])))

    inline = [*[""] * 8, "NOT NULL", "UNIQUE", "DEFAULT NULL"]
    parts = [f"{name} {type_} {draw.choice(inline)}" for name, (type_, _) in COLUMNS.items()]
    parts[0] += draw.choice(["", "", "", " REFERENCES p", " CHECK (n < 6)"])
    parts += [f"CHECK ({condition()})" for _ in range(draw.choice([0, 1, 1, 2]))]
    keys = [f"PRIMARY KEY ({key()})", f"CONSTRAINT u UNIQUE ({key()})", "FOREIGN KEY (n, x) REFERENCES p (n, x)"]
    parts += [each for each in keys if draw.random() < 0.2]
    later = [f"CREATE UNIQUE INDEX i ON t ({key()});", 'CREATE UNIQUE INDEX i ON t (lower("A b"));', *[""] * 8]
    return f"{PARENT}\nCREATE TABLE t ({', '.join(parts)});\n{draw.choice(later)}"


def of_script(folder, script, dialect=None, *objects):
    (folder / "script.sql").write_text(script)
    return imported("sql", folder / "script.sql", *objects, dialect=dialect)


@pytest.mark.slow
def test_the_contract_passes_just_the_rows_that_duckdb_takes(tmp_path):
    draw, seen = random.Random(1), Counter()
    client = duckdb.connect()
    for _ in range(25):
        script = drawn_script(draw)
        source, notes = of_script(tmp_path, script)
        assert notes == [], script
        client.execute(f"DROP SCHEMA IF EXISTS held CASCADE; CREATE SCHEMA held; USE held; {script} {PARENTS}")
        taken, refused = [], []
        for _ in range(12):
            row = f"({', '.join(draw.choice([*values, 'NULL']) for _, values in COLUMNS.values())})"
            try:
                client.execute(f"INSERT INTO t VALUES {row}")
                taken.append(row)
            except duckdb.ConstraintException:
                refused.append(row)
        client.execute("USE main; CREATE OR REPLACE TABLE p AS FROM held.p")
        for row in [None, *refused[:2]]:
            client.execute("CREATE OR REPLACE TABLE t AS FROM held.t" + (f"; INSERT INTO t VALUES {row}" * bool(row)))
            report = check(source, client)
            assert report.status == ("fail" if row else "pass"), (script, taken, row, report.checks)
            assert "error" not in {each.status for each in report.checks}, (script, report.checks)
            seen[report.status] += bool(taken)
        client.execute("DROP TABLE held.t")
    assert min(seen["pass"], seen["fail"]) > 15


PG_DUMP = r"""
\restrict abc
SET client_encoding = 'UTF8';
CREATE TYPE sales.state AS ENUM (
    'new',
    'it''s paid'
);
ALTER TYPE sales.state OWNER TO shop;
CREATE DOMAIN public.cents AS bigint NOT NULL
	CONSTRAINT cents_check CHECK ((VALUE >= 0));
CREATE FUNCTION public.f() RETURNS void LANGUAGE sql AS $$ CREATE TABLE no (a int); $$;
CREATE TABLE sales.orders (
    id integer NOT NULL,
    state sales.state DEFAULT 'new'::sales.state NOT NULL,
    total public.cents,
    "Size" character varying(2),
    price numeric(7,2),
    at timestamp(3) with time zone,
    tags text[],
    during tstzrange,
    key integer,
    CONSTRAINT size CHECK ((("Size")::text = ANY ((ARRAY['S'::character varying, 'M'::character varying])::text[]))),
    CONSTRAINT price CHECK (((price > (0)::numeric) AND (price <= 99.5))),
    CONSTRAINT odd CHECK (((id / 2) <> key)),
    CONSTRAINT own CHECK (public.is_valid(id))
);
ALTER TABLE sales.orders OWNER TO shop;
COMMENT ON TABLE sales.orders IS 'One; each.';
COMMENT ON COLUMN sales.orders."Size" IS 'It''s S or M.';
CREATE TABLE public.People (id bigserial, name text);
CREATE VIEW public.v AS SELECT 1;
ALTER TABLE ONLY sales.orders ALTER COLUMN id SET DEFAULT nextval('sales.s'::regclass);
COPY public.people (id, name) FROM stdin;
1	O'Neil; CREATE TABLE x (
\.
ALTER TABLE ONLY sales.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.people ADD CONSTRAINT people_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sales.orders ADD CONSTRAINT apart EXCLUDE USING gist (during WITH &&);
CREATE UNIQUE INDEX by_name ON ONLY public.people USING btree (name DESC);
ALTER TABLE ONLY sales.orders
    ADD CONSTRAINT fk FOREIGN KEY (key) REFERENCES public.people(id) ON DELETE SET NULL DEFERRABLE;
"""


@pytest.mark.parametrize("line_end", ["\n", " \r\n", "\r"])
def test_a_dump_of_postgresql(line_end, tmp_path):
    source, notes = of_script(tmp_path, PG_DUMP.replace("\n", line_end), "postgres")
    orders, people = source.tables
    assert (orders.physical_name, people.physical_name) == ("sales.orders", "people")
    assert (orders.description, orders.column("Size").description) == ("One; each.", "It's S or M.")
    assert promises(source) >= {
        "state is one of new, it's paid",
        "total is never null",
        "total is at least 0",
        "Size is a string (at most 2 characters)",
        "Size is one of S, M",
        "price is a number (DECIMAL(7,2))",
        "price is greater than 0 and at most 99.5",
        "tags[] is a string",
        "key is found in people (id)",
        "id is the primary key: unique and never null",
        "name is unique",
    }
    (rule,) = [clause for clause in source.clauses if clause.kind == "sql"]
    assert (rule.name, "//" in rule.query) == ("odd", True)
    for words in ("tstzrange is not checked", "calls is_valid", "EXCLUDE USING gist", "v: it is a view", "DuckDB's"):
        assert sum(words in note for note in notes) == 1, notes
    assert len(notes) == 5


SCRIPTS = {
    "mysql": """/*!40101 SET NAMES utf8 */; DROP TABLE IF EXISTS `t`;
        CREATE TABLE `t` (`id` int(11) unsigned NOT NULL AUTO_INCREMENT COMMENT 'The id.', `e` enum('a','b'),
          `key` varchar(9) CHARACTER SET latin1 DEFAULT NULL, m decimal(5,2) unsigned,
          at timestamp NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
          PRIMARY KEY (`id`) USING BTREE, UNIQUE KEY `u` (`key`), KEY `k` (`e`),
          CONSTRAINT `c` CHECK ((`e` <> _utf8mb4''))
        ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COMMENT='Things.'; INSERT INTO `t` VALUES (1, 'it\\'s');""",
    "tsql": """SET ANSI_NULLS ON\nGO\nCREATE TABLE [dbo].[t]([id] [tinyint] IDENTITY(1,1) NOT NULL,
          [s] [nvarchar](max) NULL, b bit, m money,
          CONSTRAINT [pk] PRIMARY KEY CLUSTERED ([id] ASC) WITH (PAD_INDEX = OFF) ON [PRIMARY]) ON [PRIMARY]
        ALTER TABLE [dbo].[t] WITH CHECK ADD CONSTRAINT [c] CHECK (([s]=N'a' OR [s]=N'b'))\nGO
        ALTER TABLE [dbo].[t] ADD DEFAULT ((0)) FOR [b]\nGO""",
    "bigquery": """CREATE TABLE `my-p.d.t` (id INT NOT NULL OPTIONS(description="The id."),
          a ARRAY<STRUCT<x NUMERIC(5, 2) NOT NULL, y STRING(3)>>, PRIMARY KEY (id) NOT ENFORCED)
        PARTITION BY DATE(_PARTITIONTIME) OPTIONS(description="Things.")""",
    "snowflake": """create or replace TRANSIENT TABLE T (ID NUMBER(38,0) NOT NULL autoincrement start 1 increment 1
          noorder COMMENT 'The id.', F FLOAT, AT TIMESTAMP_LTZ(9), unique (F)) COMMENT='Things.';""",
    "clickhouse": """CREATE TABLE t (id Int8 COMMENT 'The id.', s LowCardinality(Nullable(String)), e Enum8('a' = 1),
          m Map(String, Nullable(UInt16)) CODEC(ZSTD(1)), INDEX i s TYPE bloom_filter GRANULARITY 1)
        ENGINE = MergeTree ORDER BY id COMMENT 'Things.'""",
    "spark": """CREATE TABLE t (id BIGINT NOT NULL COMMENT 'The id.', s STRUCT<a: INT, b: MAP<STRING, DATE>>)
        USING parquet PARTITIONED BY (day DATE) COMMENT 'Things.'""",
    "oracle": """CREATE TABLE "T" ("ID" NUMBER(*,0) NOT NULL ENABLE, s VARCHAR2(5 CHAR), d DATE,
          CONSTRAINT pk PRIMARY KEY ("ID") USING INDEX PCTFREE 10 TABLESPACE x ENABLE) SEGMENT CREATION DEFERRED;
        ALTER TABLE "T" MODIFY (d NOT NULL ENABLE);""",
    "sqlite": "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, anything, r REAL) WITHOUT ROWID;",
    "duckdb": """CREATE TYPE mood AS ENUM ('a'); CREATE TABLE t (
          id UBIGINT, -- The id.
          m mood[], v FLOAT[3], s STRUCT(a DECIMAL, "b c" TEXT[]));""",
}
EXPECTED = {
    "mysql": {"id is an integer (32 bits, unsigned)", "e is one of a, b", "key is unique", "m is at least 0"},
    "tsql": {"id is an integer (8 bits, unsigned)", "s is one of a, b", "b is a boolean", "m is a number"},
    "bigquery": {"id is an integer (64 bits)", "a[].x is never null", "a[].y is a string (at most 3 characters)"},
    "snowflake": {"ID is a number (DECIMAL(38,0))", "ID is never null", "F is unique", "AT is a timestamp"},
    "clickhouse": {"id is an integer (8 bits)", "id is never null", "e is one of a", "s is a string"},
    "spark": {"s.a is an integer (32 bits)", "s.b{} is a date", "day is a date"},
    "oracle": {"ID is never null", "s is a string (at most 5 characters)", "d is a timestamp", "d is never null"},
    "sqlite": {"id is an integer (64 bits)", "anything is present", "id is the primary key: unique and never null"},
    "duckdb": {"m[] is one of a", "v has exactly 3 items", "s.a is a number (DECIMAL(18,3))", "s.b c[] is a string"},
}


@pytest.mark.parametrize("dialect", SCRIPTS)
def test_each_dialect_means_its_own_types(dialect, tmp_path):
    source, notes = of_script(tmp_path, SCRIPTS[dialect], dialect)
    (table,) = source.tables
    assert promises(source) >= EXPECTED[dialect]
    assert "s is never null" not in promises(source)
    assert table.description == "Things." * ("Things." in SCRIPTS[dialect])
    assert table.columns[0].description == "The id." * ("The id." in SCRIPTS[dialect])
    assert not [note for note in notes if "left out" in note]


def test_migrations_are_applied_in_order(tmp_path):
    script = """CREATE TABLE a (id INT PRIMARY KEY, old TEXT CHECK (old <> ''), gone INT UNIQUE, n INT NOT NULL);
        CREATE TABLE b (a_id INT REFERENCES a (id), CONSTRAINT big CHECK (a_id > 9)); CREATE TABLE c (x INT);
        ALTER TABLE a RENAME COLUMN old TO new; ALTER TABLE a RENAME id TO pk; ALTER TABLE a RENAME TO parents;
        ALTER TABLE parents DROP COLUMN gone, ALTER n DROP NOT NULL, ALTER n TYPE BIGINT, ADD more DATE NOT NULL;
        ALTER TABLE b DROP CONSTRAINT big; DROP TABLE c; ALTER TABLE b DROP CONSTRAINT unheard_of;"""
    after = """CREATE TABLE parents (pk INT PRIMARY KEY, new TEXT CHECK (new <> ''), n BIGINT, more DATE NOT NULL);
        CREATE TABLE b (a_id INT REFERENCES parents (pk))"""
    migrated, notes = of_script(tmp_path, script, "postgres")
    assert promises(migrated) == promises(of_script(tmp_path, after, "postgres")[0])
    assert notes == ["b: line 5 is left out: ALTER TABLE b DROP CONSTRAINT unheard_of"]


def test_namesakes_in_two_schemas_are_two_objects(tmp_path):
    script = "CREATE TABLE a.t (id INT PRIMARY KEY); CREATE TABLE b.t (id INT REFERENCES a.t)"
    source, _ = of_script(tmp_path, script)
    client = duckdb.connect().execute("CREATE SCHEMA a; CREATE SCHEMA b; CREATE TABLE a.t AS SELECT 1 AS id")
    client.execute("CREATE TABLE b.t AS SELECT 2 AS id")
    for each in (source, of_script(tmp_path, script, None, "b.t")[0]):
        assert [(it.status, it.value) for it in check(each, client).checks if it.status != "pass"] == [("fail", 1)]


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "spark", "bigquery", "snowflake", "trino", "clickhouse"])
def test_an_export_comes_back_with_its_columns(dialect, tmp_path):
    back, notes = of_script(tmp_path, export(everything(), "sql", dialect=dialect).content.decode(), dialect)
    assert [c.name.lower() for c in back.tables[0].columns] == [c.name for c in everything().tables[0].columns]
    assert back.tables[0].column("AMOUNT" if dialect == "snowflake" else "amount").type.scale == 2
    assert not [note for note in notes if "left out" in note]


@pytest.mark.parametrize(
    ("script", "dialect", "words"),
    [
        ("\nCREATE TABLE t (a INT", None, r"script.sql:2.*never closed"),
        ("CREATE TABLE t (a INT DEFAULT 'x)", None, "never ends"),
        ("CREATE TABLE `t` (a INT)", None, "--dialect mysql"),
        ("SELECT 1", None, "no CREATE TABLE"),
        ("CREATE TABLE t (a INT)", "postgress", "Did you mean `postgres`"),
    ],
)
def test_a_script_that_cannot_be_read_is_refused(script, dialect, words, tmp_path):
    with pytest.raises(ContractError, match=words):
        of_script(tmp_path, script, dialect)


def test_words_that_are_not_understood_are_said(tmp_path):
    source, notes = of_script(tmp_path, "CREATE TABLE t (a INT UNIQUE NOT NUL, b INT, PRIMARY KEY (c))")
    assert {clause.kind for clause in source.clauses} == {"type", "unique", "columns", "custom"}
    assert ["NOT NUL`" in notes[0], "a column that the table does not have" in notes[1]] == [True, True]


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "snowflake", "spark", "sqlite"])
def test_names_that_begin_like_keywords_are_columns(dialect, tmp_path):
    names = ["constraint_name", "fulltext", "key", "index", "clone", "unique_id", "checked", "comment", "period"]
    script = f"""CREATE TABLE procedure ({", ".join(f"{name} VARCHAR(9) NOT NULL" for name in names)});
        ALTER TABLE procedure ADD default_to INT NOT NULL; ALTER TABLE procedure ADD trigger INT NOT NULL;
        CREATE PUBLICATION p FOR TABLE procedure (key); CREAT TABLE lost (a INT)"""
    source, notes = of_script(tmp_path, script, dialect)
    assert [column.name for column in source.tables[0].columns if column.required] == [*names, "default_to", "trigger"]
    assert notes[0] == "line 3 is left out: CREAT TABLE lost (a INT)"


BODY = "IF 1 = 1 THEN SELECT CASE WHEN a THEN 1 END; END IF; DROP TABLE t; CREATE TABLE scratch (a INT);"


@pytest.mark.parametrize(
    ("dialect", "routine"),
    [
        ("mysql", f"DELIMITER ;;\nCREATE DEFINER=`a`@`b` PROCEDURE `p`()\nBEGIN {BODY} END ;;\nDELIMITER ;"),
        ("mysql", f"DELIMITER $$\nCREATE EVENT e ON SCHEDULE EVERY 1 DAY DO BEGIN {BODY} END$$\nDELIMITER ;"),
        ("bigquery", f"CREATE PROCEDURE d.p() BEGIN BEGIN TRANSACTION; {BODY} END;"),
        ("tsql", "GO\nCREATE PROCEDURE p AS SET NOCOUNT ON; DROP TABLE t; CREATE TABLE scratch (a INT);\nGO"),
        ("postgres", "CREATE FUNCTION f(begin int) RETURNS int AS 'SELECT 1';"),
    ],
)
def test_the_body_of_a_routine_is_not_applied(dialect, routine, tmp_path):
    source, _ = of_script(tmp_path, f"CREATE TABLE t (a INT);\n{routine}\nCREATE TABLE u (a INT);", dialect)
    assert [table.name for table in source.tables] == ["t", "u"]


@pytest.mark.parametrize(
    ("dialect", "enter"),
    [("mysql", "USE `{}`"), ("snowflake", "create or replace schema {}"), ("postgres", "SET search_path = {}, public")],
)
def test_a_table_is_made_in_the_current_schema(dialect, enter, tmp_path):
    tables = "DROP TABLE IF EXISTS t; CREATE TABLE c (id INT); CREATE TABLE t (id INT PRIMARY KEY);"
    tables += "ALTER TABLE c ADD FOREIGN KEY (id) REFERENCES t (id);"
    first, second = (f"{enter.format(schema)};\n{tables}\n" for schema in "ab")
    source, _ = of_script(tmp_path, first + second, dialect)
    assert [table.physical_name for table in source.tables] == ["a.c", "a.t", "b.c", "b.t"]
    assert [c.parent.table.physical_name for c in source.clauses if hasattr(c, "parent")] == ["a.t", "b.t"]
    assert [table.physical_name for table in of_script(tmp_path, first, dialect)[0].tables] == ["c", "t"]


@pytest.mark.parametrize(
    ("dialect", "condition", "good", "bad"),
    [
        ("postgres", r"s ~~ 'a\_%'::text", "a_b", r"a\bc"),
        ("postgres", r"s !~~* 'a\%'::text", "ab", "A%"),
        ("postgres", "(s)::numeric > '-0.0002'::numeric", "-0.0001", "-0.0002"),
        ("postgres", r"s ~* '^[A-Z]\d$'::text", "a1", "1a"),
        ("postgres", r"s ~* '^\D$'::text", "a", "1"),
        ("mysql", r"s like _utf8mb4'a\\_%'", "a_b", "abc"),
        ("mysql", "length(s) <= 2", "é", "éa"),
        ("tsql", "[s] like '[A-Z][^0-9].[_]%'", "Ab._c", "A1._"),
        ("tsql", "[s] not like N'%[0-9]%'", "[a]", "a1"),
        ("tsql", "len([s])>(0)", " a", " "),
        ("tsql", "[s]+'x'+[s]<>'axa'", "b", "a"),
    ],
)
def test_a_check_means_what_its_dialect_means(dialect, condition, good, bad, tmp_path):
    source, _ = of_script(tmp_path, f"CREATE TABLE t (s VARCHAR(9), CHECK ({condition}))", dialect)
    assert [check(source, pa.table({"s": [value]})).status for value in (good, bad)] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("dialect", "script", "promise"),
    [
        ("snowflake", "create or replace TABLE T cluster by (D)(D DATE)", "D is a date"),
        ("tsql", "CREATE TABLE t (g int NOT NULL, UNIQUE NONCLUSTERED ([g] ASC)WITH (X = OFF) ON [P])", "g is unique"),
        (
            "tsql",
            "CREATE TABLE t (s varchar(3) MASKED WITH (FUNCTION = 'x()'))",
            "s is a string (at most 3 characters)",
        ),
        ("tsql", "CREATE TABLE t (a int, b AS (a * 2) PERSISTED NOT NULL)", "b is never null"),
        ("postgres", "CREATE TABLE t (m money)", "m is present"),
        ("postgres", 'CREATE TABLE "public"."t" ("d" "date")', "d is a date"),
        ("postgres", 'CREATE TABLE t (s text); CREATE UNIQUE INDEX ON t ("s" "text_pattern_ops")', "s is unique"),
        (
            "bigquery",
            'CREATE TABLE t (a STRUCT<x INT64 NOT NULL OPTIONS(description="X"), y STRUCT<z BOOL>>)',
            "a.x is never null",
        ),
    ],
)
def test_a_table_is_read_as_its_database_prints_it(dialect, script, promise, tmp_path):
    source, notes = of_script(tmp_path, script, dialect)
    assert promise in promises(source)
    assert not [note for note in notes if "left out" in note]


def test_a_check_holds_only_where_postgres_puts_it(tmp_path):
    script = """CREATE DOMAIN plus AS int CHECK (VALUE > 0); CREATE TYPE pair AS (x plus);
        CREATE TABLE a (n int, CONSTRAINT own CHECK (n > 1) NO INHERIT);
        CREATE TABLE b (x int, p pair, many plus[]) INHERITS (a)"""
    source, notes = of_script(tmp_path, script, "postgres")
    assert [clause.object for clause in source.clauses if clause.kind not in ("type", "columns")] == ["a"]
    assert ["not enforced on a field" in notes[0], "not enforced on the items" in notes[1]] == [True, True]
