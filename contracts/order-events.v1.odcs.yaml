apiVersion: v3.2.0
kind: DataContract
id: order-events
name: Order events
version: 1.1.0
status: deprecated
description:
  purpose: One row for each order placed in the shop, for revenue reporting.
team:
  name: orders-team
support:
  - channel: orders-oncall
    scope: notifications

schema:
  - name: orders
    description: Orders of the last two days, as the shop recorded them.
    properties:
      - name: order_id
        description: The number on the customer's receipt.
        logicalType: string
        required: true
        unique: true
      - name: region
        description: Where the order is billed. Null until the billing address is verified.
        logicalType: string
        enum: [{value: EU}, {value: US}, {value: AP}]
        quality:
          - id: mostly_known
            metric: nullValues
            unit: percent
            mustBeLessThan: 0.5
      - name: amount
        description: Net order value, excluding tax.
        logicalType: number
        physicalType: DECIMAL(12,2)
        required: true
        logicalTypeOptions:
          exclusiveMinimum: 0
        transformSourceObjects: [shop_export]
        customProperties:
          - {property: unit, value: EUR}
        quality:
          - id: typical_size
            description: The median order is between 20 and 200 euros. A slip into cents would show here.
            type: custom
            engine: greatExpectations
            implementation:
              type: expect_column_median_to_be_between
              kwargs: {column: amount, min_value: 20, max_value: 200}
      - name: created_at
        description: When the customer paid, in UTC.
        logicalType: timestamp
        required: true
    quality:
      - id: matches_ledger
        description: Each closed day adds up to the ledger's total for that day.
        type: sql
        query: |
          SELECT count(*) FROM ledger
          WHERE net_total <> (SELECT coalesce(sum(amount), 0) FROM {object} WHERE created_at::DATE = ledger.day)
        mustBe: 0
        scheduler: cron
        schedule: 25 0 * * *

slaProperties:
  - {property: latency, value: 30, unit: m, element: orders.created_at}
  - {property: timeToRepair, value: 4, unit: h}
  - {property: endOfLife, value: "2030-06-30T00:00:00Z"}

customProperties:
  - property: sources
    value:
      - {name: shop_export, trust: high, description: The shop's own record of paid orders.}
  - property: changelog
    value:
      - {version: 1.0.0, why: First release.}
      - {version: 1.1.0, why: Deprecated in favour of version 2.}
