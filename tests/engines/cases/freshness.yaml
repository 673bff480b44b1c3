parts:
  - &moment {name: m, logicalType: timestamp}
  - &hour {slaProperties: [{property: latency, value: 1, unit: h, element: t.m}]}

cases:
  - name: the-limit-itself-is-fresh
    properties: [*moment]
    top: *hour
    rows: SELECT TIMESTAMPTZ '2030-01-01 13:00:00+02' m
    expect: {m.freshness: [pass, 3600]}

  - name: a-future-row-does-not-hide-staleness
    properties: [*moment]
    top: *hour
    rows: SELECT x::TIMESTAMP m FROM unnest(['2030-01-01 08:59:59.5', '2030-01-01 12:05:01', NULL]) v(x)
    expect: {m.freshness: [fail, 10800.5]}

  - name: a-clock-that-is-a-little-fast
    properties: [*moment]
    top: *hour
    rows: SELECT TIMESTAMP '2030-01-01 12:05:00' m
    expect: {m.freshness: [pass, 0]}

  - name: only-future-rows
    properties: [*moment]
    top: *hour
    rows: SELECT TIMESTAMP '2099-01-01' m
    expect: {m.freshness: [fail, null, future]}

  - name: in-the-declared-zone
    properties: [{<<: *moment, logicalTypeOptions: {defaultTimezone: Asia/Tokyo}}]
    top: *hour
    rows: SELECT TIMESTAMP '2030-01-01 14:00:00' m
    expect: {m.freshness: [fail, 25200]}

  - name: the-hour-that-clocks-show-twice
    properties: [{<<: *moment, logicalTypeOptions: {defaultTimezone: America/New_York}}]
    top: *hour
    now: "2030-11-03T06:40:00Z"
    rows: SELECT TIMESTAMP '2030-11-03 01:30:00' m
    expect: {m.freshness: [pass, 600]}

  - name: a-date-is-as-old-as-its-first-moment
    properties: [{name: m, logicalType: date}]
    top: {slaProperties: [{property: latency, value: 1, unit: d, element: t.m}, {property: retention, value: 2, unit: d, element: t.m}]}
    rows: SELECT x::DATE m FROM unnest(['2029-12-30', '2029-12-31', '2030-01-01', '2030-01-02']) v(x)
    expect: {m.freshness: [pass, 43200], m.retention: [fail, 216000, 1 of 4 rows]}

  - name: retention
    properties: [*moment]
    top:
      slaProperties:
        - {id: short, property: retention, value: 30, unit: d, element: t.m}
        - {id: just, property: retention, value: 31, unit: d, element: t.m}
        - {id: ages, property: retention, value: 999, unit: y, element: t.m}
    rows: SELECT x::TIMESTAMP m FROM unnest(['2029-12-01 12:00:00', '2029-12-02 11:00:00', '2030-01-01', NULL]) v(x)
    expect: {short: [fail, 2678400, 2 of 4 rows], just: [pass, 2678400], ages: [pass, 2678400]}

  - name: a-time-in-text-without-a-declared-type
    properties: [{name: m}]
    top: *hour
    rows: FROM unnest(['2030-01-01T12:30:00+02:00', '2030-01-01 09:00:00', '2030-02-30T00:00:00Z', 'soon']) v(m)
    expect: {m.freshness: [fail, 5400]}
