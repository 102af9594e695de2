"""The source keeps to the tables in docs/architecture.md."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text()
MODULES = {
    ".".join(path.relative_to(ROOT / home).with_suffix("").parts).removesuffix(".__init__"): path
    for home in ("sdk", "export")
    for path in (ROOT / home).rglob("*.py")
}


def named(path):
    """Every dotted name that a file imports, by statement or as a "module:function" string."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"^(glancekey\w*(?:\.\w+)+)(?::\w+)?$", node.value)


def module_of(name):
    return next((found for found in (name, name.rpartition(".")[0]) if found in MODULES), None)


# A package's bare name only stands for its __init__, which is checked like any other module.
IMPORTS = {
    module: {module_of(name) for name in named(path)} - {None, module, "glancekey"}
    for module, path in MODULES.items()
}


def table(heading):
    """The names in backticks in the first column of each row of the table under a heading."""
    section = PAGE.split(f"# {heading}\n")[1].split("\n#")[0]
    rows = (re.findall(r"`(\w+)/?`", row) for row in re.findall(r"^\|(.*?)\|", section, re.M))
    return [row for row in rows if row]


def parts(package):
    """Each module or folder directly inside a package, with the others there that it imports."""

    def part(module):
        return module.removeprefix(f"{package}.").split(".")[0]

    inside = {module for module in MODULES if module.startswith(f"{package}.")}
    graph = {part(module): set() for module in inside}
    for module in inside:
        graph[part(module)] |= {part(other) for other in IMPORTS[module] & inside} - {part(module)}
    graph.pop("__main__", None)
    return graph


@pytest.mark.parametrize(
    ("heading", "package", "order"),
    [
        ("The SDK", "glancekey", reversed),
        ("The pipeline", "glancekey.pipeline", iter),
        ("The workstation tools", "glancekey_export", reversed),
    ],
)
def test_the_page_lists_every_part_and_parts_depend_one_way(heading, package, order):
    graph, rows = parts(package), list(order(table(heading)))
    assert sorted(graph) == sorted(name for row in rows for name in row)
    allowed = set()
    for row in rows:
        allowed |= set(row)
        for name in row:
            assert graph[name] <= allowed, f"{name} must not import {graph[name] - allowed}"


def test_no_modules_import_each_other_in_a_circle():
    assert "glancekey.runtime.devices" in IMPORTS["glancekey.runtime.backends"]
    TopologicalSorter(IMPORTS).prepare()


def test_only_the_command_table_names_the_tools_and_nothing_in_the_sdk_names_torch():
    users = {
        module
        for module, path in MODULES.items()
        if not module.startswith("glancekey_export")
        and any(name.split(".")[0] in ("glancekey_export", "torch") for name in named(path))
    }
    assert users == {"glancekey.cli"}


def test_the_tools_use_the_cli_only_for_their_commands():
    users = {m for m, found in IMPORTS.items() if any(".cli" in other for other in found)}
    assert users and all(".cli" in module or module.endswith("__main__") for module in users)


def test_the_kernel_binding_knows_no_format():
    assert not any(".formats" in module for module in IMPORTS["glancekey.pipeline.kernels"])


@pytest.mark.parametrize("package", ["sdk/glancekey", "export/glancekey_export"])
def test_a_package_shows_at_a_glance(package):
    assert 0 < len(list((ROOT / package).glob("*.py"))) <= 16


def test_nothing_outside_key_touches_its_insides():
    from glancekey import Key

    insides = {name for name in vars(Key) if re.match(r"_[a-z]", name)}
    assert "_secret" in insides
    for path in MODULES.values():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and node.attr in insides and path.name != "keys.py":
                assert ast.unparse(node.value) == "self", f"{path}:{node.lineno}"


def test_listing_users_loads_nothing_heavy_and_telemetry_is_off(store):
    script = f"""
import os, sys
from glancekey.cli import main
assert main(["users", "--store", {str(store.folder)!r}]) == 0
assert not {{"numpy", "cv2", "onnxruntime", "glancekey_export"}} & set(sys.modules)
assert os.environ["ORT_DISABLE_TELEMETRY"] == os.environ["OPENVINO_TELEMETRY_OPTOUT"] == "1"
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, env={"PYTHONPATH": ":".join(sys.path)}
    )
