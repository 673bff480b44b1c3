apiVersion: v3.2.0
kind: DataContract
id: order-events
name: Order events
version: 2.0.0
status: active
description:
  purpose: One row for each order placed in the shop, for revenue reporting.
team:
  name: orders-team
support:
  - channel: orders-oncall
    scope: notifications

schema:
  - name: orders
    physicalName: orders_v2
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
      - name: net_cents
        description: Net order value, excluding tax.
        logicalType: integer
        physicalType: BIGINT
        required: true
        logicalTypeOptions:
          exclusiveMinimum: 0
        transformSourceObjects: [shop_export]
        transformLogic: amount * 100
        customProperties:
          - {property: unit, value: euro cents}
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
          WHERE net_total * 100 <> (SELECT coalesce(sum(net_cents), 0) FROM {object} WHERE created_at::DATE = ledger.day)
        mustBe: 0
        scheduler: cron
        schedule: 25 0 * * *
      - id: usual_volume
        description: A load has about as many rows as the ones before it.
        type: custom
        engine: drift
        implementation: {measure: rowCount, minHistory: 3}

slaProperties:
  - {property: latency, value: 30, unit: m, element: orders.created_at}
  - {property: timeToRepair, value: 4, unit: h}

customProperties:
  - property: sources
    value:
      - {name: shop_export, trust: high, description: The shop's own record of paid orders.}
  - property: changelog
    value:
      - version: 2.0.0
        why: Money is a whole number of cents, as in the payment system.
        migration: Read orders_v2 in place of orders, and net_cents / 100 in place of amount.
