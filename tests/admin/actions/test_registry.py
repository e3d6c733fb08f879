"""The registry names functions and fields in strings, which no type checker follows."""

from dataclasses import fields

import pytest

from airflow_delayjobs.admin.actions.registry import ACTIONS, ActionRequest, load_function


@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
def test_an_entry_names_functions_and_request_fields_that_exist(action):
    for path in filter(None, (action.preview, action.fallback_preview, action.effect)):
        assert callable(load_function(path))
    assert {argument.name for argument in action.arguments} <= {field.name for field in fields(ActionRequest)}
