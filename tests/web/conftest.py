"""Users of the REST API, and a server for the operator to call."""

import threading
from types import SimpleNamespace

import pytest
import uvicorn
from airflow.api_fastapi.app import create_auth_manager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from fastapi import FastAPI
from fastapi.testclient import TestClient

from airflow_delayjobs.web.app import app
from dev.support import HOST, free_port, wait_for


@pytest.fixture
def users(shop, monkeypatch):
    """Log users in. One who is given ``dag_ids`` has rights to only those DAGs."""
    monkeypatch.setenv("AIRFLOW__API_AUTH__JWT_SECRET", "a test's secret " * 4)
    manager, limits = create_auth_manager(), {}
    by_role = manager.is_authorized_dag

    def is_authorized_dag(*, user, details=None, **request):
        dag_ids, dag_id = limits[user.get_name()], details and details.id
        return by_role(user=user, details=details, **request) and (not dag_ids or dag_id in (None, *dag_ids))

    monkeypatch.setattr(manager, "is_authorized_dag", is_authorized_dag)

    def token(name="etl", role="admin", dag_ids=()):
        limits[name] = dag_ids
        return manager.generate_jwt(SimpleAuthManagerUser(username=name, role=role))

    def client(*args, **kwargs):
        headers = {"Authorization": f"Bearer {token(*args, **kwargs)}"}
        return TestClient(app, "http://testserver/api/v1", headers=headers)

    return SimpleNamespace(token=token, client=client)


@pytest.fixture(scope="module")
def server_url():
    """Serve the app on loopback, where the plugin mounts it."""
    root, port = FastAPI(), free_port()
    root.mount("/delayjobs", app)
    server = uvicorn.Server(uvicorn.Config(root, host=HOST, port=port, log_config=None, loop="asyncio"))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    wait_for(lambda: server.started, "the server", interval=0.05)
    yield f"http://{HOST}:{port}"
    server.should_exit = True
    thread.join()
