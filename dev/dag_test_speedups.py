"""Remove overhead from Airflow's in-process API server, which ``dag.test()`` calls many times per task."""

import functools

from fastapi.dependencies import utils as dependencies
from sqlalchemy import Engine, event


def install():
    _cache_dependency_analysis()
    event.listen(Engine, "connect", _skip_fsync)


def _cache_dependency_analysis():
    """Analyze each dependency once. As the server has overrides, FastAPI would do so in every request."""
    analyze = dependencies.get_dependant

    @functools.lru_cache(maxsize=2048)
    def analyze_once(parent_oauth_scopes, **arguments):
        return analyze(parent_oauth_scopes=list(parent_oauth_scopes), **arguments)

    def get_dependant(**arguments):
        is_building_a_route = "use_cache" in arguments or "parent_oauth_scopes" not in arguments
        if is_building_a_route:
            return analyze(**arguments)
        return analyze_once(tuple(arguments.pop("parent_oauth_scopes") or ()), **arguments)

    dependencies.get_dependant = get_dependant


def _skip_fsync(connection, _):
    if "sqlite" in type(connection).__module__:
        connection.cursor().execute("PRAGMA synchronous = OFF")
