apiVersion: v3.2.0
kind: DataContract
id: parcel-scans
name: Parcel scans
version: 1.0.0
status: active
description:
  purpose: One row each time a carrier weighs a parcel, for checking freight bills.
team:
  name: orders-team
support:
  - channel: orders-oncall
    scope: notifications

schema:
  - name: scans
    description: Every batch that the carriers have sent. Their scales misread now and then.
    customProperties:
      # A few misreadings are set aside, and must not hold up the rest. More than this is a broken feed.
      - {property: divertUpTo, value: 1%}
    properties:
      - name: scan_id
        description: The carrier's own reference, as on its bill.
        logicalType: string
        primaryKey: true
      - name: grams
        description: Gross weight, with the packaging.
        logicalType: integer
        required: true
        logicalTypeOptions:
          exclusiveMinimum: 0
        customProperties:
          - {property: unit, value: g}
      - name: received_at
        description: When its batch reached us, in UTC.
        logicalType: timestamp
        required: true
        customProperties:
          - {property: volatile, value: true}

customProperties:
  - property: changelog
    value:
      - {version: 1.0.0, why: First release.}
