apiVersion: v3.2.0
kind: DataContract
id: nycflights13
version: 1.0.0
status: active
team: {name: flight-data}
support: [{channel: flights-oncall, scope: notifications}]
slaProperties: [{property: latency, value: 12, unit: h, element: flights.time_hour}]
schema:
  - name: flights
    customProperties: &open [{property: extraColumns, value: allow}]
    properties:
      - {name: time_hour, logicalType: timestamp, primaryKey: true, primaryKeyPosition: 1}
      - {name: carrier, logicalType: string, primaryKey: true, primaryKeyPosition: 2, relationships: [{to: airlines.carrier}]}
      - {name: flight, logicalType: integer, primaryKey: true, primaryKeyPosition: 3}
      - {name: year, logicalType: integer}
      - {name: month, logicalType: integer, logicalTypeOptions: {minimum: 1, maximum: 12}}
      - {name: day, logicalType: integer}
      - name: dep_time
        logicalType: integer
        logicalTypeOptions: {maximum: 2359}
        quality: [{id: cancelled, metric: nullValues, unit: percent, mustBeLessThan: 3}]
      - {name: arr_time, logicalType: integer}
      - {name: arr_delay, logicalType: integer}
      - {name: tailnum, logicalType: string, required: true, logicalTypeOptions: {pattern: "^N[0-9A-Z]{2,5}$"}, relationships: [{to: planes.tailnum}]}
      - {name: origin, logicalType: string, enum: [{value: EWR}, {value: JFK}, {value: LGA}]}
      - {name: dest, logicalType: string, relationships: [{to: airports.faa}]}
    relationships:
      - {id: has_weather, from: [flights.origin, flights.time_hour], to: [weather.origin, weather.time_hour]}
    quality:
      - {id: flight_rows, metric: rowCount, mustBeGreaterThan: 300000}
      - {id: once_a_day, metric: duplicateValues, mustBe: 0, arguments: {properties: [year, month, day, carrier, flight]}}
      - {id: landed_without_delay, type: sql, mustBe: 0, query: "SELECT count(*) FROM {object} WHERE arr_time IS NOT NULL AND arr_delay IS NULL"}
  - name: airlines
    properties: [{name: carrier, logicalType: string, unique: true}, {name: name, logicalType: string}]
  - name: airports
    customProperties: *open
    properties: [{name: faa, logicalType: string, unique: true}, {name: name, logicalType: string, unique: true}]
  - name: planes
    customProperties: *open
    properties: [{name: tailnum, logicalType: string, unique: true}, {name: year, logicalType: integer, required: true}]
  - name: weather
    customProperties: *open
    properties:
      - {name: origin, logicalType: string}
      - {name: time_hour, logicalType: timestamp}
      - {name: year, logicalType: integer}
      - {name: month, logicalType: integer}
      - {name: day, logicalType: integer}
      - {name: hour, logicalType: integer}
      - {name: wind_speed, logicalType: number, logicalTypeOptions: {maximum: 150}}
    quality:
      - {id: one_reading_an_hour, metric: duplicateValues, mustBe: 0, arguments: {properties: [origin, year, month, day, hour]}}
