cases:
  - name: nan-is-null-and-infinity-is-not
    properties:
      - name: x
        logicalType: number
        required: true
        unique: true
        logicalTypeOptions: {exclusiveMinimum: 0, maximum: 5, multipleOf: 0.5}
        quality: [{id: nulls, metric: nullValues, mustBe: 2}]
    rows: SELECT x::DOUBLE x FROM unnest(['1.5', 'nan', 'nan', 'inf', '-inf']) v(x)
    expect: {x.required: [fail, 2], x.range: [fail, 2], x.multiple_of: [fail, 2]}

  - name: bounds-are-not-rounded-to-the-column
    properties:
      - {name: a, logicalType: number, logicalTypeOptions: {minimum: 1.5, maximum: 2.5}}
      - {name: b, logicalType: number, logicalTypeOptions: {exclusiveMinimum: 1.5, exclusiveMaximum: 2.5}}
      - {name: single, logicalType: number, logicalTypeOptions: {maximum: 0.1}}
      - {name: huge, logicalType: number, logicalTypeOptions: {minimum: 0.00001}}
      - {name: tiny, logicalType: integer, logicalTypeOptions: {minimum: 100000}}
      - {name: long, logicalType: integer, logicalTypeOptions: {maximum: 9007199254740992}}
    rows: |
      SELECT i::INT a, i::INT b, 0.1::FLOAT single, repeat('9', 38)::DECIMAL(38,0) huge, i::SMALLINT tiny,
        9007199254740991 + i AS long FROM range(1, 4) v(i)
    expect: {a.range: [fail, 2], b.range: [fail, 2], tiny.range: [fail, 3], long.range: [fail, 2]}

  - name: multiples-are-exact
    properties:
      - {name: cents, logicalType: number, logicalTypeOptions: {multipleOf: 0.01}}
      - {name: exact, logicalType: number, logicalTypeOptions: {multipleOf: 0.25}}
      - {name: whole, logicalType: number, logicalTypeOptions: {multipleOf: 0.4}}
    rows: |
      SELECT a::DOUBLE cents, b::DECIMAL(4,1) exact, c whole FROM (VALUES
        ('19.99', 0.5, 2), ('0.07', -1.5, -4), ('0.30000000000000004', 0.2, 3), ('1e300', 0, 0), ('-0.075', NULL, NULL)) v(a, b, c)
    expect: {cents.multiple_of: [fail, 2], exact.multiple_of: [fail, 1], whole.multiple_of: [fail, 1]}

  - name: enums-of-every-type
    properties:
      - {name: word, logicalType: string, enum: [{value: a}, {value: ""}]}
      - {name: count, logicalType: number, enum: [{value: 1}, {value: 2.5}]}
      - {name: flag, logicalType: boolean, enum: [{value: true}]}
      - {name: day, logicalType: date, enum: [{value: "2030-01-01"}]}
    rows: |
      FROM (VALUES ('a', 1, true, DATE '2030-01-01'), ('A', 2, false, DATE '2030-01-02'), ('a ', 3, NULL, NULL), ('', NULL, NULL, NULL))
        v(word, "count", flag, "day")
    expect: {word.enum: [fail, 2], count.enum: [fail, 2], flag.enum: [fail, 1], day.enum: [fail, 1]}

  - name: length-counts-code-points
    properties: [{name: s, logicalType: string, logicalTypeOptions: {minLength: 2, maxLength: 4}}]
    rows: FROM unnest(['Łódź', '😀😀😀', '😀', 'e' || chr(769), '', 'abc  ', NULL]) v(s)
    expect: {s.length: [fail, 3]}

  - name: bounds-in-time
    properties:
      - {name: zoned, logicalType: timestamp, logicalTypeOptions: {minimum: "2030-01-01T02:00:00+02:00"}}
      - {name: plain, logicalType: timestamp, logicalTypeOptions: {exclusiveMaximum: "2030-01-01T00:00:00Z"}}
      - {name: tokyo, logicalType: timestamp, logicalTypeOptions: {defaultTimezone: Asia/Tokyo, maximum: "2029-12-31T14:59:59Z"}}
    rows: |
      SELECT (x || '+00')::TIMESTAMPTZ zoned, x::TIMESTAMP plain, x::TIMESTAMP tokyo
      FROM unnest(['2029-12-31 23:59:59', '2030-01-01 00:00:00', '2030-01-01 00:00:01']) v(x)
    expect: {zoned.range: [fail, 1], plain.range: [fail, 2], tokyo.range: [fail, 2]}

  - name: metrics
    properties:
      - name: s
        logicalType: string
        quality:
          - {id: nulls, metric: nullValues, mustBe: 0}
          - {id: missing, metric: missingValues, mustBe: 0, arguments: {missingValues: [null, "", N/A]}}
          - {id: valid, metric: invalidValues, mustBe: 0, arguments: {validValues: [a, b, null]}}
          - {id: both, metric: invalidValues, unit: percent, mustBeLessThan: 50, arguments: {validValues: [a, b], pattern: ^a}}
          - {id: twice, metric: duplicateValues, unit: percent, mustBe: 0}
    rows: FROM unnest(['a', 'a', 'a', 'b', '', 'N/A', NULL, NULL]) v(s)
    expect: {nulls: [fail, 2], missing: [fail, 4], valid: [fail, 2], both: [pass, 37.5], twice: [fail, 25]}

  - name: all-eight-operators
    properties: [{name: i, logicalType: integer}]
    quality:
      - {id: a, metric: rowCount, mustBe: 3}
      - {id: b, metric: rowCount, mustNotBe: 3}
      - {id: c, metric: rowCount, mustBeGreaterThan: 3}
      - {id: d, metric: rowCount, mustBeGreaterOrEqualTo: 3}
      - {id: e, metric: rowCount, mustBeLessThan: 3, severity: warning}
      - {id: f, metric: rowCount, mustBeLessOrEqualTo: 3}
      - {id: g, metric: rowCount, mustBeBetween: [3, 9]}
      - {id: h, metric: rowCount, mustNotBeBetween: [2, 9]}
    rows: FROM range(3) v(i)
    expect: {b: [fail, 3], c: [fail, 3], e: [warn, 3], g: [fail, 3, excludes the bounds], h: [fail, 3]}

  - name: a-percentage-is-never-shown-as-passing
    properties: [{name: i, logicalType: integer, quality: [{id: nulls, metric: nullValues, unit: percent, mustBeLessOrEqualTo: 33.3}]}]
    rows: FROM unnest([1, 2, NULL]) v(i)
    expect: {nulls: [fail, 33.333333333333336, (33.33%)]}

  - name: an-empty-table
    properties:
      - {name: s, logicalType: string, primaryKey: true, quality: [{id: nulls, metric: nullValues, unit: percent, mustBeLessThan: 5}]}
      - {name: moment, logicalType: timestamp}
    quality: [{id: rows, metric: rowCount, mustBeGreaterThan: 0}]
    top:
      slaProperties:
        - {property: latency, value: 1, unit: h, element: t.moment}
        - {property: retention, value: 1, unit: y, element: t.moment}
    rows: SELECT 'a' s, TIMESTAMP '2030-01-01' moment LIMIT 0
    expect: {nulls: [pass, 0], rows: [fail, 0], moment.freshness: [fail, null], moment.retention: [pass, 0]}
