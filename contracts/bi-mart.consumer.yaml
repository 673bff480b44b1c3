consumer: bi-mart
owner: analytics
notify: ["#analytics"]
uses:
  - contract: order-events
    version: "^1.0"
    columns: [orders.region, orders.amount, orders.created_at]
