# A contract for nested records, such as JSON events or Parquet with structs and lists.
# Rename the fields to yours, then run `contracts lint` on it and `contracts test` with --data.
apiVersion: v3.2.0
kind: DataContract
id: CONTRACT_ID # never changes: consumers pin it
version: 1.0.0 # `contracts diff` says which part a change must raise
status: active
description:
  purpose: One record for each order, with its address and its lines.
team:
  name: OWNER # who answers for a breach
support:
  - channel: CHANNEL # a key of `channels` in enforce(); its secret stays there
    scope: notifications

slaProperties:
  # Fails, and pages, when the newest record is older than this.
  - property: latency
    value: 1
    unit: d
    element: ELEMENT_PREFIXplaced_at

schema:
  - name: TABLE_NAME # the table, and the last part of its asset's key
    description: Orders as they were placed.
    properties:
      - name: order_id
        description: Assigned at checkout.
        logicalType: string
        required: true
        primaryKey: true
      - name: placed_at
        description: When the customer confirmed the order.
        logicalType: timestamp # UTC, unless a value has its own zone
        required: true
      # An object has `properties`. Their checks are named like address.country.pattern.
      - name: address
        description: Where it ships to. Absent for downloads.
        logicalType: object
        properties:
          - name: street
            logicalType: string
            classification: restricted # its values never show in samples or alerts
          - name: country
            description: An ISO 3166 code of two letters.
            logicalType: string
            required: true # wherever there is an address
            logicalTypeOptions:
              pattern: ^[A-Z]{2}$
      # An array has `items`. A row fails if any of its items does.
      - name: lines
        description: What was bought, one item for each product.
        logicalType: array
        required: true
        logicalTypeOptions:
          minItems: 1
        items:
          logicalType: object
          required: true
          properties:
            - name: sku
              logicalType: string
              required: true
            - name: quantity
              logicalType: integer
              required: true
              logicalTypeOptions:
                minimum: 1
            - name: unit_price
              description: Without tax, in the shop's currency.
              logicalType: number
              physicalType: DECIMAL(12,2)
              required: true
      # A map has keys that are not known in advance.
      - name: labels
        description: Free-form marks from the storefront, such as the campaign.
        logicalType: map
        map:
          key: {logicalType: string}
          value: {logicalType: string}
