SELECT department, account, amount
FROM ledger
WHERE period = '{{ (run_date.replace(day=1) - macros.timedelta(days=1)).strftime("%Y-%m") }}'
ORDER BY department, account
