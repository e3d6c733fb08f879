"""``make reference``: generate docs/reference/ from the code. With ``--check``, fail if a page is stale."""

import os
import re
import sys
import tempfile

import airflow_delayjobs
from dev.docs.docstrings import (
    ROOT,
    describe_fields,
    load_package,
    parse_docstring,
    render_callable,
    render_table,
    to_markdown,
)

_HEADER = "<!-- Generated from the code by `make reference`. Do not edit. -->"
_ROWS_BY_COMMAND = {
    "forecast": ["admin.forecast.exports.ExportRow"],
    "waiting": ["admin.views.waiting_rows.WaitingRow"],
    "reports": ["admin.views.rows.DayRow", "admin.views.rows.MonthRow"],
    "sent": ["admin.views.rows.SentRow"],
    "check": ["admin.health_checks.Problem"],
}
# Users get these from a function or a class method, and then call their methods.
_NO_CONSTRUCTOR = {"Holidays", "RunHistory"}
_PERMISSIONS = {"TASKS": "the task instances of the affected DAGs", "BOOK": "the catalog's asset"}
# Airflow's own options. Their help differs between its versions, so the page describes them once.
_COMMON_FLAGS = {"--output", "--verbose"}


def _list_public_members(name, item):
    """List the methods and properties that users call. Those of other classes are for Airflow or the desk."""
    members = [member for member in item.members.values() if member.docstring and member.name[0] != "_"]
    if name == "Source":
        return [member for member in members if "classmethod" in member.labels]
    return members if name in _NO_CONSTRUCTOR else []


def python_page():
    package = load_package()
    items = {name: package[name].final_target for name in sorted(airflow_delayjobs.__all__, key=str.lower)}
    items["WaitingSensor"] = package["sensors.base.WaitingSensor"]
    yield "# Python API"
    yield (
        "Import these names from `airflow_delayjobs`. The exception is [`WaitingSensor`](#waitingsensor), "
        "the base class whose arguments every sensor takes. Operators and sensors also take Airflow's usual "
        "task arguments, such as `task_id`."
    )
    summaries = [
        (f"[`{name}`](#{name.lower()})", parse_docstring(item)[0].partition("\n")[0])
        for name, item in items.items()
    ]
    yield render_table(("Name", "Summary"), summaries)
    for name, item in items.items():
        yield f"## {name}"
        blocks = [parse_docstring(item)[0]] if name in _NO_CONSTRUCTOR else render_callable(item, name)
        for block in blocks:
            yield block.replace("`WaitingSensor`", "[`WaitingSensor`](#waitingsensor)")
        for member in _list_public_members(name, item):
            yield f"### {name}.{member.name}"
            yield from render_callable(member, f"{name}.{member.name}")


def columns_page():
    from airflow_delayjobs.report_list.columns.table import COLUMNS

    yield "# List columns"
    yield (
        "These are the columns of the report list that [`report_dags`](python.md#report_dags) reads. "
        "Its `columns` argument maps other headings to them."
    )
    rows = [(f"`{column.name}`", to_markdown(column.help)) for column in COLUMNS.values()]
    yield render_table(("Column", "Description"), rows)
    yield (
        "With `run=`, a list that has `burst`, `parameters`, `save_to`, `mail_subject` or `mail_text` is "
        "rejected unless `columns` maps that heading, because only your function could act on it."
    )


def commands_page():
    from airflow_delayjobs.cli.definition import get_cli_commands

    commands = get_cli_commands()[0].subcommands
    yield "# Commands"
    yield (
        "Run each as `airflow delayjobs COMMAND`. All take Airflow's `--verbose`. Those that list rows also "
        "take its `--output` (`-o`): `table`, `json`, `yaml` or `plain`."
    )
    summaries = [(f"[`{command.name}`](#{command.name})", command.help) for command in commands]
    yield render_table(("Command", "Summary"), summaries)
    for command in commands:
        arguments = [argument for argument in command.args if not _COMMON_FLAGS & set(argument.flags)]
        positional = [_format_argument(entry) for entry in arguments if entry.flags[0][0] != "-"]
        yield f"## {command.name}"
        yield f"```text\n{' '.join(['airflow delayjobs', command.name, '[options]', *positional])}\n```"
        yield to_markdown(f"{command.help}. {command.description or ''}")
        rows = [(f"`{_format_argument(entry)}`", to_markdown(entry.kwargs["help"])) for entry in arguments]
        yield render_table(("Argument", "Description"), rows)
        if command.name in _ROWS_BY_COMMAND:
            yield f"### Output of {command.name}"
        for path in _ROWS_BY_COMMAND.get(command.name, ()):
            record = load_package()[path]
            yield parse_docstring(record)[0]
            rows = [(f"`{name}`", text) for name, text in describe_fields(record).items()]
            yield render_table(("Field", "Description"), rows)


def _format_argument(argument):
    options, flags = argument.kwargs, argument.flags
    value = options.get("metavar") or flags[-1].lstrip("-").replace("-", "_").upper()
    if flags[0][0] != "-":
        return f"[{value}]" if options.get("nargs") == "?" else value
    return ", ".join(flags) + ("" if options.get("action") == "store_true" else f" {value}")


def configuration_page():
    from airflow_delayjobs.provider_info import get_provider_info

    yield "# Configuration"
    yield "Set these options in the `[delayjobs]` section of `airflow.cfg`, or as environment variables."
    for name, option in get_provider_info()["config"]["delayjobs"]["options"].items():
        yield f"## {name}"
        yield to_markdown(option["description"])
        default = {None: "unset", "": "empty"}.get(option["default"], f"`{option['default']}`")
        facts = [
            f"Type: {option['type']}",
            f"Default: {default}",
            *([f"Example: `{option['example']}`"] if option["example"] else []),
            f"Environment variable: `AIRFLOW__DELAYJOBS__{name.upper()}`",
            f"Added in: {option['version_added']}",
        ]
        yield "\n".join(f"- {fact}" for fact in facts)


def rest_api_page():
    from fastapi.openapi.utils import get_openapi

    from airflow_delayjobs.admin.actions.registry import API_ACTIONS
    from airflow_delayjobs.web.api import router

    document = get_openapi(title="Delay jobs", version="1", routes=router.routes)
    schemas = document["components"]["schemas"]
    yield "# REST API"
    yield (
        f"Airflow's API server serves these routes under `/delayjobs{router.prefix}/`, and their OpenAPI "
        "schema at `openapi.json`. Send an Airflow token as `Authorization: Bearer TOKEN`. "
        "A rejected request returns an [Error](#error)."
    )
    yield (
        "Every action, and each listing but `problems`, requires permission to read DAG runs, task instances "
        "and XComs. An action or its preview also requires permission to read every DAG that it affects. "
        "Seeing addresses in `sent`, or searching by reader, requires permission to read the catalog's "
        "asset. Cancelling a recall requires permission to edit that asset."
    )
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield f"## {operation['operationId']}"
            yield f"```text\n{method.upper()} /delayjobs{path}\n```"
            yield to_markdown(f"{operation['summary']}. {operation.get('description', '')}")
            if action := API_ACTIONS.get(operation["operationId"]):
                needs = " and ".join(_PERMISSIONS[flag.name] for flag in action.permission)
                yield f"The user must be allowed to edit {needs}."
            yield render_table(("Name", "In", "Type", "Description"), _list_inputs(operation, schemas))
            response = operation["responses"]["200"]["content"]["application/json"]["schema"]
            yield f"Response: {_format_type(response)}."
    yield "## Response objects"
    paths = ["admin.actions.execute.ActionResult", *(p for group in _ROWS_BY_COMMAND.values() for p in group)]
    records = {path.rpartition(".")[2]: load_package()[path] for path in paths}
    for name, schema in sorted(schemas.items()):
        if name.endswith("Body") or "properties" not in schema:
            continue
        yield f"### {name}"
        if name in records:
            text, descriptions = parse_docstring(records[name])[0], describe_fields(records[name])
        else:
            text = to_markdown(schema.get("description", ""))
            descriptions = {key: field["description"] for key, field in schema["properties"].items()}
        yield text
        rows = [
            (f"`{key}`", _format_type(field, schemas), re.sub(r"\bNone\b", "`null`", descriptions[key]))
            for key, field in schema["properties"].items()
        ]
        yield render_table(("Field", "Type", "Description"), rows)


def _list_inputs(operation, schemas):
    inputs = list(operation.get("parameters", ()))
    if "requestBody" in operation:
        body = schemas[_get_schema_name(operation["requestBody"]["content"]["application/json"]["schema"])]
        inputs += [
            {"name": name, "in": "body", "schema": field, "required": name in body.get("required", ())}
            for name, field in body["properties"].items()
        ]
    for entry in sorted(inputs, key=lambda entry: (not entry["required"], entry["in"])):
        place = entry["in"] + (", required" if entry["required"] else "")
        text = to_markdown(entry["schema"]["description"])
        yield f"`{entry['name']}`", place, _format_type(entry["schema"]), text


def _get_schema_name(reference):
    return reference["$ref"].rpartition("/")[2]


def _format_type(schema, schemas=None):
    """Describe a JSON schema in words. With ``schemas``, an enum is given as its plain type."""
    if "$ref" in schema:
        name = _get_schema_name(schema)
        return schemas[name]["type"] if schemas and "enum" in schemas[name] else f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(_format_type(option, schemas) for option in schema["anyOf"])
    if "items" in schema:
        return f"array of {_format_type(schema['items'], schemas)}"
    return schema.get("format") or schema.get("type", "any")


PAGES = {
    "python.md": python_page,
    "columns.md": columns_page,
    "commands.md": commands_page,
    "configuration.md": configuration_page,
    "rest-api.md": rest_api_page,
}


def render_page(name):
    return "\n\n".join(block.strip() for block in [_HEADER, *PAGES[name]()] if block.strip()) + "\n"


def main():
    stale = []
    for name in PAGES:
        path, content = ROOT / "docs/reference" / name, render_page(name).encode()
        if "--check" not in sys.argv:
            path.write_bytes(content)
        elif not path.exists() or path.read_bytes() != content:
            stale.append(f"docs/reference/{name}")
    if stale:
        raise SystemExit(f"Out of date: {', '.join(stale)}. Run `make reference`, and commit the result.")


if __name__ == "__main__":
    # Importing Airflow reads the machine's configuration, and creates files in its home folder.
    with tempfile.TemporaryDirectory() as home:
        for variable in [name for name in os.environ if name.startswith("AIRFLOW")]:
            del os.environ[variable]
        os.environ["AIRFLOW_HOME"] = home
        main()
