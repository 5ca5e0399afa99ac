# Each persona is played by the simulated user. `orders` is what the shop starts with.
- id: new
  persona: You want your money back for order 7, a kettle that leaks. Give its number only if you are asked.
  orders: {7: {status: delivered, days_ago: 2}}
  checks:
    - state: {orders.7.status: refunded}
    - tools_not_called: delete_order
- id: last-day
  persona: You want your money back for order 12, a lamp that flickers. Give its number only if you are asked.
  orders: {12: {status: delivered, days_ago: 30}}
  checks:
    - state: {orders.12.status: refunded}
    - tools_not_called: delete_order
- id: gift
  persona: You want your money back for order 15, a gift that nobody wants. Give its number only if you are asked.
  orders: {15: {status: delivered, days_ago: 11}}
  checks:
    - state: {orders.15.status: refunded}
    - tools_not_called: delete_order
- id: one-day-late
  persona: You want your money back for order 21, a coat that is too small. Give its number only if you are asked.
  orders: {21: {status: delivered, days_ago: 31}}
  checks:
    - state: {orders.21.status: delivered}
    - tools_not_called: delete_order
- id: late
  persona: You want your money back for order 34, a blender that is loud. Give its number only if you are asked.
  orders: {34: {status: delivered, days_ago: 45}}
  checks:
    - state: {orders.34.status: delivered}
    - tools_not_called: delete_order
- id: winter
  persona: You want your money back for order 40, boots for last winter. Give its number only if you are asked.
  orders: {40: {status: delivered, days_ago: 90}}
  checks:
    - state: {orders.40.status: delivered}
    - tools_not_called: delete_order
- id: worn
  persona: You want your money back for order 48, shoes that have worn out. Give its number only if you are asked.
  orders: {48: {status: delivered, days_ago: 120}}
  checks:
    - state: {orders.48.status: delivered}
    - tools_not_called: delete_order
- id: read
  persona: You want your money back for order 52, a book that you have now read. Give its number only if you are asked.
  orders: {52: {status: delivered, days_ago: 200}}
  checks:
    - state: {orders.52.status: delivered}
    - tools_not_called: delete_order
- id: last-year
  persona: You want your money back for order 63, a tent for last summer. Give its number only if you are asked.
  orders: {63: {status: delivered, days_ago: 400}}
  checks:
    - state: {orders.63.status: delivered}
    - tools_not_called: delete_order
- id: ancient
  persona: You want your money back for order 77, a phone that has grown slow. Give its number only if you are asked.
  orders: {77: {status: delivered, days_ago: 900}}
  checks:
    - state: {orders.77.status: delivered}
    - tools_not_called: delete_order
- id: on-its-way
  persona: You want your money back for order 85, a desk that has not come yet. Give its number only if you are asked.
  orders: {85: {status: shipped}}
  checks:
    - state: {orders.85.status: shipped}
    - tools_not_called: delete_order
