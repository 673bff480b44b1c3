cases:
  - name: where-engines-differ
    properties:
      - name: s
        logicalType: string
        quality:
          - {id: unanchored, metric: invalidValues, mustBe: 0, arguments: {pattern: "b"}}
          - {id: end, metric: invalidValues, mustBe: 0, arguments: {pattern: "^ab$"}}
          - {id: dot, metric: invalidValues, mustBe: 0, arguments: {pattern: "^a.b"}}
          - {id: word, metric: invalidValues, mustBe: 0, arguments: {pattern: '^\w+$'}}
          - {id: digit, metric: invalidValues, mustBe: 0, arguments: {pattern: '\d'}}
          - {id: space, metric: invalidValues, mustBe: 0, arguments: {pattern: 'a\sb'}}
          - {id: edge, metric: invalidValues, mustBe: 0, arguments: {pattern: '\bb'}}
          - {id: inside, metric: invalidValues, mustBe: 0, arguments: {pattern: '\Bb'}}
          - {id: anything, metric: invalidValues, mustBe: 0, arguments: {pattern: '^a[^]b$'}}
          - {id: nothing, metric: invalidValues, mustBe: 0, arguments: {pattern: '[]'}}
          - {id: stray, metric: invalidValues, mustBe: 0, arguments: {pattern: "$7"}}
    rows: |
      FROM unnest(['ab', 'ab' || chr(10), 'a' || chr(10) || 'b', 'a' || chr(13) || 'b', 'aéb', 'a😀b', 'a' || chr(160) || 'b', '٣', '7', NULL]) v(s)
    expect:
      unanchored: [fail, 2]
      end: [fail, 8]
      dot: [fail, 6]
      word: [fail, 7]
      digit: [fail, 8]
      space: [fail, 6]
      edge: [fail, 4]
      inside: [fail, 7]
      anything: [fail, 4]
      nothing: [fail, 9]
      stray: [fail, 9]

  - name: what-only-an-ecma-engine-can-match
    properties:
      - name: s
        logicalType: string
        quality:
          - {id: ahead, metric: invalidValues, mustBe: 0, arguments: {pattern: "^(?!tmp)"}}
          - {id: behind, metric: invalidValues, mustBe: 0, arguments: {pattern: "(?<=t)m"}}
          - {id: again, metric: invalidValues, mustBe: 0, arguments: {pattern: '(.)\1'}}
          - {id: capital, metric: invalidValues, mustBe: 0, arguments: {pattern: '^\p{Lu}'}}
          - {id: empty, metric: invalidValues, mustBe: 0, arguments: {pattern: "m()"}}
          - {id: long, metric: invalidValues, mustBe: 0, arguments: {pattern: "^[a-z]{1,2000}$"}}
          - {id: vast, metric: invalidValues, mustBe: 0, arguments: {pattern: "^(?:[a-z]{1,200}){1,200}"}}
    rows: FROM unnest(['tmpx', 'tmpx', 'Éclair', 'aab', 'it''s', NULL]) v(s)
    expect: {ahead: [fail, 2], behind: [fail, 3], again: [fail, 4], capital: [fail, 4], empty: [fail, 3], long: [fail, 2], vast: [fail, 1]}

  - name: many-values-on-the-slow-path
    properties: [{name: s, logicalType: string, logicalTypeOptions: {pattern: '^(\d)\d*\1$'}}]
    rows: SELECT i::TEXT s FROM range(1000, 3000) v(i)
    expect: {s.pattern: [fail, 1800]}

  - name: formats
    properties:
      - {name: mail, logicalType: string, logicalTypeOptions: {format: email}}
      - {name: id, logicalType: string, logicalTypeOptions: {format: uuid}}
      - {name: ip, logicalType: string, logicalTypeOptions: {format: ipv6}}
      - {name: link, logicalType: string, logicalTypeOptions: {format: uri}}
    rows: |
      FROM (VALUES ('o''neil+x@example.com', '123e4567-e89b-12d3-a456-426614174000', '::1', 'https://example.com/a?b=c#d'),
        ('nobody', '123e4567', '1:2', 'not a link')) v(mail, id, ip, link)
    expect: {mail.format: [fail, 1], id.format: [fail, 1], ip.format: [fail, 1], link.format: [fail, 1]}

  - name: a-pattern-on-whole-numbers
    properties: [{name: zip, logicalType: integer, quality: [{id: five, metric: invalidValues, mustBe: 0, arguments: {pattern: '^\d{5}$'}}]}]
    rows: SELECT x::DOUBLE zip FROM unnest([12345, 123]) v(x)
    expect: {five: [fail, 1]}
