SELECT store, COUNT(*) AS orders, SUM(amount) AS takings
FROM orders
WHERE day = '{{ business_day(-1) }}'
GROUP BY store
