consumer: bi-mart
owner: analytics
description: Daily revenue.
notify: ["#analytics"]
uses:
  - contract: order-events
    version: "^1.0"
    columns: [orders.amount]
    quality:
      - {id: filled, element: orders.amount, metric: nullValues, mustBe: 0}
