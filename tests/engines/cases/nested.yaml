cases:
  - name: objects
    properties:
      - name: address
        logicalType: object
        logicalTypeOptions: {minProperties: 2}
        properties:
          - {name: zip, logicalType: string, required: true, unique: true, logicalTypeOptions: {pattern: "^[0-9]{5}$"}}
          - {name: floor, logicalType: integer}
          - {name: street, logicalType: string, required: true}
    rows: |
      FROM (VALUES ({zip: '01234', floor: 1.0}), ({zip: '01234', floor: 1.5}), ({zip: '12', floor: 2}), ({zip: NULL, floor: 3}), (NULL)) v(address)
    expect:
      address.length: [fail, 1]
      address.zip.required: [fail, 1]
      address.zip.unique: [fail, 1]
      address.zip.pattern: [fail, 1]
      address.floor.type: [fail, 1]
      address.street.type: [fail, null]
      address.street.required: [skipped]

  - name: arrays-count-rows
    properties:
      - name: tags
        logicalType: array
        logicalTypeOptions: {minItems: 1, maxItems: 3, uniqueItems: true}
        items: {logicalType: string, required: true, unique: true, logicalTypeOptions: {pattern: "^(?!x)"}, enum: [{value: a}, {value: b}]}
    rows: FROM (VALUES (['a', 'b']), (['x', 'x', 'y', 'z']), ([NULL, NULL, 'a']), ([]), (NULL)) v(tags)
    expect:
      tags.length: [fail, 2]
      tags.unique: [fail, 1]
      "tags[].required": [fail, 1]
      "tags[].enum": [fail, 1]
      "tags[].pattern": [fail, 1]
      "tags[].unique": [fail, 2]

  - name: arrays-of-objects-of-arrays
    tables:
      items: {properties: [{name: sku, logicalType: string}], rows: "SELECT 'A' sku"}
      orders:
        properties:
          - name: lines
            logicalType: array
            items:
              logicalType: object
              properties:
                - {name: sku, logicalType: string, required: true, relationships: [{to: items.sku}]}
                - {name: sizes, logicalType: array, items: {logicalType: integer, logicalTypeOptions: {minimum: 1}}}
        rows: |
          FROM (VALUES ([{sku: 'A', sizes: [1, 2]}, NULL]), ([{sku: 'Y', sizes: [0]}, {sku: 'Z', sizes: [0]}]), ([{sku: NULL, sizes: NULL}])) v(lines)
    expect: {"lines[].sku.required": [fail, 1], "lines[].sku.foreign_key": [fail, 1], "lines[].sizes[].range": [fail, 1]}

  - name: maps
    properties:
      - name: stock
        logicalType: map
        map:
          key: {name: key, logicalType: string, logicalTypeOptions: {maxLength: 2}}
          value: {name: value, logicalType: integer, required: true, logicalTypeOptions: {minimum: 0}}
    rows: "FROM (VALUES (MAP {'a': 1, 'long': -1}), (MAP {'b': NULL}), (MAP {'c': -2}), (NULL)) v(stock)"
    expect: {"stock{key}.length": [fail, 1], "stock{}.required": [fail, 1], "stock{}.range": [fail, 2]}

  - name: vectors
    properties: [{name: v, logicalType: vector, logicalTypeOptions: {dimensions: 2}}]
    rows: SELECT v::DOUBLE[] v FROM (VALUES ([1, 2]), ([1]), (NULL)) v(v)
    expect: {v.type: [fail, 1]}

  - name: what-lies-in-a-broken-column-is-skipped
    properties:
      - {name: gone, logicalType: object, properties: [{name: x, logicalType: integer, required: true}]}
      - {name: flat, logicalType: array, items: {logicalType: integer}}
    rows: SELECT 1 flat
    expect:
      gone.type: [fail, null]
      gone.x.type: [skipped]
      gone.x.required: [skipped]
      flat.type: [fail, null]
      "flat[].type": [skipped]

  - name: rules-see-nan-and-misfits-in-a-struct-as-null
    properties:
      - {name: box, logicalType: object, properties: [{name: qty, logicalType: integer}, {name: kg, logicalType: number}]}
      - {name: sizes, logicalType: array, items: {logicalType: number}}
    quality:
      - {id: qty, type: sql, query: "SELECT sum(box.qty) FROM {object}", mustBe: 1}
      - {id: kg, type: sql, query: "SELECT sum(box.kg) FROM {object}", mustBe: 4}
      - {id: boxes, type: sql, query: "SELECT count(box) FROM {object}", mustBe: 2}
      - {id: sizes, type: sql, query: "SELECT count(DISTINCT sizes) FROM {object}", mustBe: 1}
    rows: >-
      FROM (VALUES ({qty: 1::DOUBLE, kg: 'nan'::DOUBLE}, ['nan'::DOUBLE, 1]), ({qty: 2.5, kg: 4}, [NULL, 1]), (NULL, NULL)) v(box, sizes)
    expect: {box.qty.type: [fail, 1]}
