# The audit's time is 2030-01-01 12:00 UTC.
parts:
  - &week [{property: window, value: {column: ts, last: 7d}}]
  - &ts {name: ts, logicalType: timestamp}
  - &qty {name: qty, logicalType: integer, logicalTypeOptions: {minimum: 0}}

cases:
  - name: row-rules-cover-recent-future-and-null-rows
    properties: [*ts, *qty]
    customProperties: *week
    rows: SELECT ts::TIMESTAMPTZ ts, qty FROM (VALUES ('2029-12-25 11:59:59', -1), ('2029-12-25 12:00:00', -1), ('2030-01-01', 1), ('2031-01-01', -1), (NULL, -1)) v(ts, qty)
    expect: {qty.range: [fail, 3, 3 of 4 rows, ts in the last 7 days]}

  - name: keys-and-table-wide-rules-cover-the-table
    properties:
      - *ts
      - {name: id, logicalType: integer, unique: true}
      - {name: boss, logicalType: integer, relationships: [{to: t.id}]}
      - name: qty
        logicalType: integer
        quality: [{id: none, metric: nullValues, mustBe: 0}, {id: few, metric: nullValues, mustBeLessThan: 2}]
    quality: [{id: size, metric: rowCount, mustBe: 4}]
    customProperties: *week
    rows: SELECT ts::TIMESTAMP ts, id, boss, qty FROM (VALUES ('2020-01-01', 1, 9, NULL), ('2020-01-01', 2, 9, NULL), ('2030-01-01', 2, 1, 1), ('2030-01-01', 3, 9, 1)) v(ts, id, boss, qty)
    expect: {id.unique: [fail, 1, 1 of 4 rows], boss.foreign_key: [fail, 1, 1 of 2 rows], few: [fail, 2, 2 of 4 rows]}

  - name: a-clock-without-a-zone-is-in-the-declared-one
    properties: [{<<: *ts, logicalTypeOptions: {defaultTimezone: Asia/Tokyo}}, *qty]
    customProperties: *week
    rows: SELECT ts::TIMESTAMP ts, -1 qty FROM unnest(['2029-12-25 20:59:59', '2029-12-25 21:00:00']) v(ts)
    expect: {qty.range: [fail, 1, 1 of 1 row]}

  - name: the-first-day-is-whole-and-a-misfit-is-inside
    properties: [{name: ts, logicalType: date}, *qty]
    customProperties: *week
    rows: SELECT ts::TIMESTAMP ts, -1 qty FROM unnest(['2029-12-24', '2029-12-25', '2020-01-01 08:00:00']) v(ts)
    expect: {qty.range: [fail, 2], ts.type: [fail, 1]}

  - name: without-its-column-every-row-is-covered
    properties: [*ts, *qty]
    customProperties: *week
    rows: SELECT '2020-01-01' ts, -1 qty
    expect: {qty.range: [fail, 1], ts.type: [fail]}

  - name: within-a-partition
    properties: [*ts, *qty, {name: shop, logicalType: integer}]
    customProperties: *week
    partition: shop = 1
    rows: SELECT ts::TIMESTAMP ts, -1 qty, shop FROM (VALUES ('2020-01-01', 1), ('2030-01-01', 1), (NULL, 2), ('2030-01-01', 2)) v(ts, shop)
    expect: {qty.range: [fail, 1, 1 of 1 row]}

  - name: every-row-of-a-load-is-new
    properties: [*ts, *qty]
    customProperties: *week
    rows: SELECT TIMESTAMP '2030-01-01' ts, 1 qty
    staged: SELECT TIMESTAMP '2020-01-01' ts, -1 qty
    expect: {qty.range: [fail, 1]}
