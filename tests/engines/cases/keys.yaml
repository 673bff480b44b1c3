parts:
  - &a {name: a, logicalType: string}
  - &b {name: b, logicalType: integer}
  - &day {name: d, logicalType: integer}
  - &days FROM (VALUES ('x', 1), ('x', 1), ('y', 1), ('y', 2), ('y', 2), ('z', 2), ('w', NULL), ('v', 3)) v(a, d)

cases:
  - name: duplicates-are-surplus-rows
    properties: [{<<: *a, unique: true}, {name: zero, logicalType: number, unique: true}]
    rows: SELECT a, z::DOUBLE zero FROM (VALUES ('x', '0'), ('x', '-0'), ('x', '1'), ('X', NULL), ('x ', NULL), (NULL, NULL), (NULL, NULL)) v(a, z)
    expect: {a.unique: [fail, 2], zero.unique: [fail, 1]}

  - name: null-parts
    properties: [{<<: *a, primaryKey: true, primaryKeyPosition: 1}, {<<: *b, primaryKey: true, primaryKeyPosition: 2}]
    quality: [{id: twice, metric: duplicateValues, mustBe: 0, arguments: {properties: [a, b]}}]
    rows: FROM (VALUES ('s', NULL), ('s', NULL), (NULL, NULL), (NULL, NULL), ('s', 1), ('s', 1), ('s', 11), ('s1', 1)) v(a, b)
    expect: {primary_key: [fail, 5, 4 with a null and 1 duplicate], twice: [fail, 2]}

  - name: foreign-keys
    tables:
      parent: {properties: [*a, *b], rows: "FROM (VALUES ('A', 1), ('A', 1), ('B', 2), (NULL, NULL)) v(a, b)"}
      child:
        properties: [{<<: *a, relationships: [{id: one, to: parent.a}]}, *b]
        relationships: [{id: two, from: [child.a, child.b], to: [parent.a, parent.b]}]
        rows: FROM (VALUES ('A', 1), ('A', 2), ('Z', 1), ('Z', NULL), (NULL, 9)) v(a, b)
    expect: {one: [fail, 2], two: [fail, 2]}

  - name: a-foreign-key-to-its-own-table
    properties: [*b, {name: boss, logicalType: integer, relationships: [{to: t.b}]}]
    rows: SELECT b, boss::DOUBLE boss FROM (VALUES (1, 'nan'), (2, '1'), (3, '7')) v(b, boss)
    expect: {boss.foreign_key: [fail, 1]}

  - name: parents-that-no-contract-describes
    tables:
      codes: {rows: "FROM unnest(['1', '2']) v(code)"}
      child:
        properties:
          - <<: *b
            relationships: [{id: as_text, to: codes.code}, {id: no_column, to: codes.nope}, {id: no_table, to: nowhere.code}]
        rows: FROM unnest([1, 2, 3]) v(b)
    expect: {as_text: [fail, 1], no_column: [error, null, codes.nope], no_table: [error, null, nowhere does not exist]}

  - name: timestamps-are-compared-as-moments
    tables:
      hours: {properties: [{name: h, logicalType: timestamp}], rows: "SELECT TIMESTAMPTZ '2030-01-01 00:00:00+00' h"}
      child:
        properties: [{name: h, logicalType: timestamp, logicalTypeOptions: {defaultTimezone: Asia/Tokyo}, relationships: [{to: hours.h}]}]
        rows: SELECT x::TIMESTAMP h FROM unnest(['2030-01-01 09:00:00', '2030-01-01 09:00:00', '2030-01-01 00:00:00']) v(x)
    expect: {h.foreign_key: [fail, 1]}

  - name: a-partition-answers-for-its-own-rows
    properties: [{<<: *a, unique: true, enum: [{value: y}]}, *day]
    quality:
      - {id: rows, metric: rowCount, mustBe: 3}
      - {id: part, type: sql, query: "SELECT count({object}.a) FROM {object}", mustBe: 3}
      - {id: whole, type: sql, query: "SELECT count(*) FROM t", mustBe: 8}
    rows: *days
    partition: d = 2
    expect: {a.unique: [fail, 2], a.enum: [fail, 1]}

  - name: a-staged-partition-replaces-its-published-rows
    properties: [{<<: *a, primaryKey: true}, *day]
    quality: [{id: whole, type: sql, query: "SELECT count(*) FROM t", mustBe: 8}]
    rows: *days
    staged: FROM (VALUES ('z', 2), ('w', 2), ('new', 2)) v(a, d)
    partition: d = 2
    expect: {primary_key: [fail, 1]}

  - name: a-staged-table-stands-in-for-the-real-one
    properties: [{<<: *a, unique: true}, *day]
    quality: [{id: named, type: sql, query: "SELECT count(*) FROM t", mustBe: 1}]
    rows: *days
    staged: SELECT 'x' a, 1 d
    expect: {named: [pass, 1]}

  - name: an-old-partition-is-as-fresh-as-its-table
    properties: [*day, {name: moment, logicalType: timestamp}]
    top: {slaProperties: [{property: latency, value: 2, unit: h, element: t.moment}]}
    rows: FROM (VALUES (1, TIMESTAMP '2020-01-01'), (2, TIMESTAMP '2030-01-01 11:00:00')) v(d, moment)
    partition: d = 1
    expect: {moment.freshness: [pass, 3600]}

  - name: a-part-of-a-primary-key-is-null-where-what-holds-it-is
    properties:
      - {name: who, logicalType: object, properties: [{name: id, logicalType: integer, primaryKey: true}]}
    rows: "FROM (VALUES ({id: 1}), ({id: 1}), ({id: NULL}), (NULL)) v(who)"
    expect: {primary_key: [fail, 3]}
