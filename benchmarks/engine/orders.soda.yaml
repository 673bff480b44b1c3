# orders.odcs.yaml in Soda's own language.
dataset: bench/main/orders
checks:
  - row_count: {threshold: {must_be_greater_than_or_equal: 1000}}
  - freshness: {column: updated_at, threshold: {unit: day, must_be_less_than: 3650}}
columns:
  - name: order_id
    checks:
      - missing:
      - duplicate:
      - invalid: {qualifier: pattern, valid_format: {name: id, regex: "^ORD-[0-9A-F]{16}$"}}
      - invalid: {qualifier: length, valid_max_length: 20}
  - name: customer_id
    checks:
      - missing:
      - invalid: {valid_reference_data: {dataset: bench/main/customers, column: customer_id}}
  - name: region
    checks:
      - missing:
      - invalid: {valid_values: [NA, EMEA, APAC, LATAM]}
  - name: status
    checks:
      - missing:
      - invalid: {valid_values: [new, paid, shipped, delivered, cancelled]}
  - name: amount
    checks:
      - missing:
      - invalid: {valid_min: 0.01, valid_max: 100000}
  - name: currency
    checks:
      - missing:
      - invalid: {valid_format: {name: currency, regex: "^[A-Z]{3}$"}}
  - name: email
    checks:
      - missing: {threshold: {metric: percent, must_be_less_than_or_equal: 1}}
      - invalid: {qualifier: pattern, valid_format: {name: email, regex: "^[A-Za-z0-9._+-]+@[A-Za-z0-9.-]+[.][A-Za-z]{2,}$"}}
      - invalid: {qualifier: length, valid_max_length: 254}
  - name: quantity
    checks:
      - missing:
      - invalid: {valid_min: 1, valid_max: 1000}
  - name: created_at
    checks:
      - missing:
  - name: updated_at
    checks:
      - missing:
