# A contract for a table of transactions: one row for each payment, order or booking.
# Rename the columns to yours, then run `contracts lint` on it and `contracts test` with --data.
apiVersion: v3.2.0
kind: DataContract
id: CONTRACT_ID # never changes: consumers pin it
version: 1.0.0 # `contracts diff` says which part a change must raise
status: active
description:
  purpose: One row for each payment that a customer has started.
team:
  name: OWNER # who answers for a breach
support:
  - channel: CHANNEL # a key of `channels` in enforce(); its secret stays there
    scope: notifications

slaProperties:
  # Fails, and pages, when the newest row is older than this.
  - property: latency
    value: 1
    unit: d
    element: ELEMENT_PREFIXcreated_at

schema:
  - name: TABLE_NAME # the table, and the last part of its asset's key
    description: Payments, from the moment that they are started.
    properties:
      - name: transaction_id
        # A description is part of the promise: to change its meaning is a breaking change.
        description: Assigned at checkout, and kept through retries.
        logicalType: string
        required: true
        primaryKey: true
      - name: customer_id
        description: Who pays. Guests get one too.
        logicalType: string
        required: true
        # To check that each is found in another contract's table:
        # relationships: [{to: customers.customer_id}]
      - name: amount
        description: What is charged, with tax, in major units of the currency.
        logicalType: number
        physicalType: DECIMAL(12,2) # 1.239 fails; nothing is rounded
        required: true
        logicalTypeOptions:
          exclusiveMinimum: 0
      - name: currency
        description: An ISO 4217 code.
        logicalType: string
        required: true
        logicalTypeOptions:
          pattern: ^[A-Z]{3}$
      - name: status
        description: The latest answer of the payment provider.
        logicalType: string
        required: true
        enum: # a new value breaks consumers, so it needs a new major
          - {value: pending}
          - {value: settled}
          - {value: refunded}
          - {value: failed}
      - name: email
        description: Where the receipt goes.
        logicalType: string
        classification: restricted # its values never show in samples or alerts
        logicalTypeOptions:
          format: email
        quality:
          - id: mostly_known # the check's name in Dagster
            metric: nullValues
            unit: percent
            mustBeLessOrEqualTo: 5
            severity: warning # is reported, and blocks nothing
      - name: created_at
        description: When the customer confirmed the payment.
        logicalType: timestamp # UTC, unless a value has its own zone
        required: true
    quality:
      - id: not_empty
        metric: rowCount
        mustBeGreaterThan: 0
