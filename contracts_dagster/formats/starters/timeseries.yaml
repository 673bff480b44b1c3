# A contract for a time series: readings that each source sends in order.
# Rename the columns to yours, then run `contracts lint` on it and `contracts test` with --data.
apiVersion: v3.2.0
kind: DataContract
id: CONTRACT_ID # never changes: consumers pin it
version: 1.0.0 # `contracts diff` says which part a change must raise
status: active
description:
  purpose: One row for each reading of each sensor.
team:
  name: OWNER # who answers for a breach
support:
  - channel: CHANNEL # a key of `channels` in enforce(); its secret stays there
    scope: notifications

slaProperties:
  # Fails, and pages, when the newest reading is older than this.
  - property: latency
    value: 1
    unit: h
    element: ELEMENT_PREFIXmeasured_at

schema:
  - name: TABLE_NAME # the table, and the last part of its asset's key
    description: Readings as the sensors sent them.
    properties:
      - name: sensor_id
        description: The serial number on the device.
        logicalType: string
        required: true
        primaryKey: true
        primaryKeyPosition: 1
      - name: sequence
        description: Counts up with each reading that the sensor sends.
        logicalType: integer
        required: true
        primaryKey: true
        primaryKeyPosition: 2
      - name: measured_at
        description: By the sensor's own clock.
        logicalType: timestamp # UTC, unless a value has its own zone
        required: true
      - name: value
        description: The air temperature. Absent when the sensor reports a fault.
        logicalType: number
        logicalTypeOptions:
          minimum: -90
          maximum: 60
        customProperties:
          - {property: unit, value: degrees Celsius} # to change it is a breaking change
        quality:
          - id: few_faults # the check's name in Dagster
            metric: nullValues
            unit: percent
            mustBeLessOrEqualTo: 5
            severity: warning # is reported, and blocks nothing
    quality:
      # A table has no order of its own, so the window needs a column that gives the order of arrival:
      # a sequence number, an offset or a load time. Ordered by the timestamp itself, it could find only repeats.
      - id: time_rises
        description: Within each sensor, every reading is later than the one before it.
        type: sql
        query: |
          SELECT count(*)
          FROM (
            SELECT measured_at, lag(measured_at) OVER (PARTITION BY sensor_id ORDER BY sequence) AS previous
            FROM {object}
          ) AS readings
          WHERE measured_at <= previous
        mustBe: 0
