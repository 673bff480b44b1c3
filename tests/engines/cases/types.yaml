cases:
  - name: integers-are-whole-and-fit-their-width
    properties:
      - {name: whole, logicalType: integer}
      - {name: exact, logicalType: integer}
      - {name: small, logicalType: integer, physicalType: SMALLINT}
      - {name: byte, logicalType: integer, logicalTypeOptions: {format: u8}}
      - {name: wide, logicalType: integer, physicalType: BIGINT}
    rows: |
      SELECT a::DOUBLE whole, b::DECIMAL(4,1) exact, c small, d byte, e::DOUBLE wide FROM (VALUES
        ('3', 3.0, 32767, 255, 1e18), ('2.6', 2.5, 32768, -1, 1e19), ('inf', NULL, -32768, 256, -1e19),
        ('nan', -1, -32769, 0, 0), ('1e300', 0, NULL, NULL, NULL)) v(a, b, c, d, e)
    expect: {whole.type: [fail, 2], exact.type: [fail, 1], small.type: [fail, 2], byte.type: [fail, 2], wide.type: [fail, 2]}

  - name: precision-and-scale
    properties:
      - {name: exact, logicalType: number, physicalType: "DECIMAL(5,2)"}
      - {name: inexact, logicalType: number, physicalType: "DECIMAL(5,2)"}
      - {name: single, logicalType: number, physicalType: "DECIMAL(5,2)"}
      - {name: whole, logicalType: number, physicalType: "DECIMAL(5,2)"}
    rows: |
      SELECT x::DECIMAL(9,3) exact, x::DOUBLE inexact, x::FLOAT single, floor(x::DOUBLE)::INT whole
      FROM unnest(['1.23', '1.239', '999.99', '1000', '-999.99', '0.07', '19.99', '1.005']) v(x)
    expect: {exact.type: [fail, 3], inexact.type: [fail, 3], single.type: [fail, 3], whole.type: [fail, 2]}

  - name: a-misfit-counts-under-type-alone
    properties:
      - {name: qty, logicalType: integer, required: true, unique: true, logicalTypeOptions: {maximum: 2}}
      - {name: code, logicalType: string, physicalType: VARCHAR(2), required: true, enum: [{value: né}]}
    quality:
      - {id: total, type: sql, query: "SELECT sum(qty) FROM {object}", mustBe: 1}
      - {id: pairs, metric: duplicateValues, mustBe: 0}
    rows: SELECT a::DOUBLE qty, b code FROM (VALUES (1, 'né'), (2.5, 'né'), (2.5, 'né'), (7.5, 'long')) v(a, b)
    expect: {qty.type: [fail, 3], code.type: [fail, 1]}

  - name: the-wrong-stored-type-fails-whatever-it-holds
    properties:
      - {name: qty, logicalType: integer, required: true, logicalTypeOptions: {minimum: 0}}
      - {name: code, logicalType: string}
      - {name: flag, logicalType: boolean}
      - {name: moment, logicalType: timestamp}
    rows: FROM (VALUES ('12', 7, 1, DATE '2030-01-01'), (NULL, 8, 0, NULL)) v(qty, code, flag, moment)
    expect:
      qty.type: [fail, null, is stored as]
      qty.required: [fail, 1]
      qty.range: [skipped]
      code.type: [fail, null]
      flag.type: [fail, null]
      moment.type: [fail, null]

  - name: only-nulls-pass-as-anything
    properties:
      - {name: a, logicalType: number, required: true, unique: true, logicalTypeOptions: {minimum: 1}}
      - {name: b, logicalType: string, logicalTypeOptions: {pattern: "^x$"}, enum: [{value: x}]}
      - {name: c, logicalType: array, logicalTypeOptions: {minItems: 1}, items: {logicalType: integer, required: true}}
    quality: [{id: total, type: sql, query: "SELECT coalesce(sum(a), 0) FROM {object}", mustBe: 0}]
    rows: SELECT NULL::TEXT a, 'nan'::DOUBLE b, NULL::INT c FROM range(2)
    expect: {a.required: [fail, 2]}

  - name: timestamps-at-midnight-are-dates
    properties:
      - {name: plain, logicalType: date, logicalTypeOptions: {minimum: "2030-01-02"}}
      - {name: zoned, logicalType: date}
    rows: |
      SELECT x::TIMESTAMP plain, (x || '+00')::TIMESTAMPTZ zoned
      FROM unnest(['2030-01-01 00:00:00', '2030-01-02 00:00:00', '2029-01-01 00:00:01']) v(x)
    expect: {plain.type: [fail, 1], plain.range: [fail, 1], zoned.type: [fail, 1]}

  - name: names-match-but-for-case-and-spaces
    properties: [{name: sku, logicalType: string, unique: true}, {name: amount, logicalType: number, required: true}]
    rows: FROM (VALUES ('a', 1), ('a', 2)) v("SKU", amout)
    expect:
      sku.unique: [fail, 1]
      amount.type: [fail, null, the data has amout]
      amount.required: [skipped]
      columns: [warn, 1, amout]

  - name: awkward-names-and-values-stay-text
    properties:
      - {name: select, logicalType: string, enum: [{value: "baker's"}, {value: "x'); --"}, {value: 'a\b'}, {value: "50%"}]}
      - {name: 'say "größe"', logicalType: integer, required: true, unique: true}
      - {name: rows, logicalType: integer, unique: true}
    rows: FROM (VALUES ('baker''s', 1, 1), ('a\b', NULL, 1), ('50%', 2, 2), ('oat', 2, 3)) v("select", "say ""größe""", "rows")
    expect: {select.enum: [fail, 1], 'say "größe".required': [fail, 1], 'say "größe".unique': [fail, 1], rows.unique: [fail, 1]}
