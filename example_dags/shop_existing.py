"""DAGs that the shop of shop.py had already. They know nothing of the catalog. Trigger them by hand."""

from airflow.sdk import DAG, Asset, task

with DAG("shop_ledger_load", tags=["shop"]):
    task(lambda: print("Posting the ledger"), task_id="post")()

with DAG("shop_customer_load", tags=["shop"]):
    task(lambda: print("Loading the customers"), task_id="load", outlets=[Asset("shop_customers")])()

with DAG("shop_routes", tags=["shop"]):
    task(lambda: print("Sending the delivery routes"), task_id="send")()
