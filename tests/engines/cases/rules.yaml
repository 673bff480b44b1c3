parts:
  - &qty {name: qty, logicalType: integer}
  - &gx {type: custom, engine: greatExpectations}

cases:
  - name: sql
    tables:
      ledger: {rows: "SELECT 7.25::DECIMAL(5,2) total"}
      t:
        properties: [{<<: *qty, quality: [{id: total, type: sql, query: "SELECT sum({property}) FROM {object};", mustBe: 7}]}]
        quality:
          - {id: across, type: sql, query: "SELECT (SELECT total FROM ledger) - sum(o.qty) FROM {object} o", mustBe: 0}
          - {id: truth, type: sql, query: "SELECT min(qty) > 0 FROM {object}", mustBe: true}
          - {id: shadowed, type: sql, query: "WITH t AS (SELECT * FROM t WHERE qty > 3) SELECT count(*) FROM t", mustBe: 1}
          - {id: joined, type: sql, query: "SELECT count(*) FROM t a JOIN t b ON a.qty < b.qty", mustBe: 1}
          - {id: clock, type: sql, query: "SELECT year(now()) + year(current_date)", mustBe: 4060}
        rows: FROM unnest([3, 4]) v(qty)
    expect: {total: [pass, 7], across: [fail, 0.25], truth: [pass, 1]}

  - name: a-broken-rule-costs-only-itself
    properties: [{<<: *qty, logicalTypeOptions: {maximum: 3}}, {name: word, logicalType: string}]
    quality:
      - {id: no_column, type: sql, query: "SELECT max(nope) FROM {object}", mustBe: 0}
      - {id: no_table, type: sql, query: "SELECT count(*) FROM nowhere", mustBe: 0}
      - {id: no_row, type: sql, query: "SELECT qty FROM {object} WHERE qty > 9", mustBe: 0}
      - {id: two_rows, type: sql, query: "SELECT qty FROM {object}", mustBe: 3}
      - {id: nothing, type: sql, query: "SELECT sum(qty) FROM {object} WHERE qty > 9", mustNotBe: 1}
      - {id: words, type: sql, query: "SELECT min(word) FROM {object}", mustBe: 0}
      - {id: on_data, type: sql, query: "SELECT sum(CAST(word AS INT)) FROM {object}", mustBe: 0, severity: warning}
      - {id: sound, type: sql, query: "SELECT count(*) FROM {object}", mustBe: 2}
      - {id: prose, type: text, description: Checked by the supplier.}
    rows: FROM (VALUES (3, 'a'), (4, 'b')) v(qty, word)
    expect:
      qty.range: [fail, 1]
      no_column: [error, null, nope]
      no_table: [error, null, nowhere]
      no_row: [error, null, no row]
      two_rows: [error, null, several rows]
      nothing: [error, null, "NULL"]
      words: [error, null, not a number]
      on_data: [error]
      prose: [skipped]

  - name: great-expectations
    properties:
      - name: amount
        physicalName: amt
        logicalType: number
        quality: [{<<: *gx, id: own, implementation: {type: expect_column_values_to_be_between, kwargs: {max_value: 3.5}}}]
      - {name: word, logicalType: string}
      - {name: gone, logicalType: string}
    quality:
      - {<<: *gx, id: mean, implementation: {type: expect_column_mean_to_be_between, kwargs: {column: amt, max_value: 2}}}
      - {<<: *gx, id: count, implementation: {type: expect_table_row_count_to_equal, kwargs: {value: 2}}}
      - {<<: *gx, id: names, implementation: {type: expect_table_columns_to_match_set, kwargs: {column_set: [amt, word]}}}
      - {<<: *gx, id: some, implementation: {type: expect_column_max_to_be_between, kwargs: {column: amount, max_value: 3, row_condition: 'word == "a"'}}}
      - {<<: *gx, id: absent, implementation: {type: expect_column_values_to_be_unique, kwargs: {column: gone}}}
      - {<<: *gx, id: unknown, implementation: {type: expect_column_values_to_be_unique, kwargs: {column: nope}}}
      - {<<: *gx, id: typo, implementation: {type: expect_column_maen_to_be_between, kwargs: {column: amt}}}
      - {<<: *gx, id: argument, implementation: {type: expect_column_mean_to_be_between, kwargs: {column: amt, maximum: 1}}}
      - {<<: *gx, id: raises, implementation: {type: expect_column_mean_to_be_between, kwargs: {column: word, max_value: 1}}}
      - {<<: *gx, id: python, implementation: {type: expect_column_values_to_be_unique, kwargs: {column: word, row_condition: 'word.to_csv("x")'}}}
    rows: SELECT a::DECIMAL(4,1) amt, word FROM (VALUES (3, 'a'), (4, 'b')) v(a, word)
    expect:
      gone.type: [fail]
      own: [fail, 1]
      mean: [fail, 3.5]
      count: [pass, 2]
      some: [pass, 3]
      absent: [skipped]
      unknown: [error, null, nope]
      typo: [error, null, expect_column_mean_to_be_between]
      argument: [error, null, maximum]
      raises: [error]
      python: [error, null, row_condition]

  - name: expectations-on-dates-and-times
    properties: [{name: d, logicalType: date}, {name: plain, logicalType: timestamp}, {name: zoned, logicalType: timestamp}]
    quality:
      - {<<: *gx, id: a, implementation: {type: expect_column_values_to_be_between, kwargs: {column: d, min_value: "2030-01-02"}}}
      - {<<: *gx, id: b, implementation: {type: expect_column_values_to_be_between, kwargs: {column: plain, min_value: "2030-01-01T03:00:00+02:00"}}}
      - {<<: *gx, id: c, implementation: {type: expect_column_values_to_be_between, kwargs: {column: zoned, min_value: "2030-01-02"}}}
    rows: SELECT x::DATE d, x::TIMESTAMP plain, x::TIMESTAMPTZ zoned FROM unnest(['2030-01-01', '2030-01-02']) v(x)
    expect: {a: [fail, 1], b: [fail, 1], c: [fail, 1]}

  - name: classified-values-stay-out-of-everything
    properties:
      - name: mail
        logicalType: string
        classification: restricted
        unique: true
        logicalTypeOptions: {pattern: "^(?!secret)"}
      - {name: pay, logicalType: integer, classification: confidential, logicalTypeOptions: {maximum: 10}}
      - {<<: *qty, classification: public, logicalTypeOptions: {minimum: 0}}
    quality:
      - {id: top, type: sql, query: "SELECT max(pay) FROM {object}", mustBe: 0}
      - {id: renamed, type: sql, query: "SELECT max(x) FROM (SELECT pay AS x FROM {object}) s", mustBe: 0}
      - {id: listed, type: sql, query: "SELECT max(b) FROM {object} AS s(a, b, c, d)", mustBe: 0}
      - {id: counted, type: sql, query: "SELECT count(*) FROM {object} WHERE pay > 10", mustBe: 0}
      - {id: open, type: sql, query: "SELECT sum(qty) FROM {object} WHERE pay > 10", mustBe: 0}
      - {id: quoted, type: sql, query: "SELECT sum(CAST(mail AS INT)) FROM {object}", mustBe: 0}
      - {<<: *gx, id: most, implementation: {type: expect_column_max_to_be_between, kwargs: {column: pay, max_value: 1}}}
      - {<<: *gx, id: kinds, implementation: {type: expect_column_distinct_values_to_be_in_set, kwargs: {column: mail, value_set: [a]}}}
      - {<<: *gx, id: each, implementation: {type: expect_column_values_to_be_in_set, kwargs: {column: mail, value_set: [a]}}}
      - {<<: *gx, id: raises, implementation: {type: expect_column_mean_to_be_between, kwargs: {column: mail, max_value: 1}}}
    rows: FROM (VALUES ('secret@x', 98765, -1, 'unvouched'), ('secret@x', 98765, 2, 'unvouched'), ('a', 1, 3, '')) v(mail, pay, qty, memo)
    hides: [secret@x, "98765", "98,765", unvouched]
    expect:
      columns: [warn, 1]
      mail.unique: [fail, 1]
      mail.pattern: [fail, 2]
      pay.range: [fail, 2]
      qty.range: [fail, 1]
      top: [fail, null]
      renamed: [fail, null]
      listed: [fail, null]
      counted: [fail, 2]
      open: [fail, 1]
      quoted: [error]
      most: [fail, null]
      kinds: [fail, 1, 1 unexpected value]
      each: [fail, 2]
      raises: [error]

  - name: a-classified-field-hides-what-holds-it
    properties:
      - {name: who, logicalType: object, properties: [{name: mail, logicalType: string, classification: pii}]}
      - {<<: *qty, logicalTypeOptions: {minimum: 0}}
    rows: "SELECT {mail: 'secret@x'} who, -1 qty"
    hides: [secret@x]
    expect: {qty.range: [fail, 1]}

  - name: a-rule-may-use-the-names-of-properties
    properties:
      - {name: price, physicalName: prc, logicalType: integer}
      - {name: pay, physicalName: sal, logicalType: integer, classification: restricted}
      - {name: prc, physicalName: other, logicalType: integer}
    quality:
      - {id: logical, type: sql, query: "SELECT sum(price) FROM {object}", mustBe: 3}
      - {id: physical_wins, type: sql, query: "SELECT sum(prc) FROM {object}", mustBe: 3}
      - {id: classified, type: sql, query: "SELECT max(pay) FROM {object}", mustBe: 0}
      - {id: by_zero, type: sql, query: "SELECT sum(price) / sum(other) FROM {object}", mustBeGreaterThan: 1}
    rows: SELECT 3 prc, 98765 sal, 0 other
    hides: ["98765", "98,765"]
    expect: {logical: [pass, 3], physical_wins: [pass, 3], classified: [fail, null], by_zero: [error]}
