-- Made-up orders, one every seven seconds up to now, and the ledger's totals for the days that have closed.
CREATE OR REPLACE TABLE shop_export AS
SELECT
    'ORD-' || tick AS order_id,
    CASE WHEN hash(tick, 1) % 1000 > 1 THEN ['EU', 'US', 'AP'][1 + (hash(tick, 2) % 3)::INT] END AS region,
    ((500 + hash(tick, 3) % 15000) / 100)::DECIMAL(12, 2) AS amount,
    make_timestamp(tick * 7000000) AS created_at
FROM (SELECT epoch_ms(now()) // 7000 - i AS tick FROM range(25902) AS ticks(i));

CREATE OR REPLACE TABLE ledger AS
SELECT created_at::DATE AS day, sum(amount) AS net_total
FROM shop_export
WHERE created_at::DATE < (now() AT TIME ZONE 'UTC')::DATE
GROUP BY ALL;
