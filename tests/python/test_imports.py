"""The package has no import cycle at run time. The test reads its source to find out."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import pytest

import oarlock


def modules_in(folder):
    """The source file of each module of a package, by its dotted name."""
    return {
        ".".join(file.relative_to(folder.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): file
        for file in [*folder.rglob("*.py"), *folder.rglob("*.pyi")]
    }


def nodes_that_run(node):
    """As `ast.walk`, but without the code under `if TYPE_CHECKING`."""
    yield node
    is_skipped = isinstance(node, ast.If) and ast.unparse(node.test) in (
        "TYPE_CHECKING",
        "typing.TYPE_CHECKING",
    )
    for child in node.orelse if is_skipped else ast.iter_child_nodes(node):
        yield from nodes_that_run(child)


def names_used(module, file):
    """The dotted names that a module imports anywhere, or reaches as attributes of an import."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    nodes = list(nodes_that_run(ast.parse(file.read_text("utf-8"))))
    imported = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name
                root = alias.name.partition(".")[0]  # `import a.b` binds `a`.
                imported[alias.asname or root] = alias.name if alias.asname else root
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield f"{source}.{alias.name}"
                imported[alias.asname or alias.name] = f"{source}.{alias.name}"
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (each.value for each in node.args[:1] if isinstance(each, ast.Constant))
    inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Name) and node not in inner:
            root, dot, rest = ast.unparse(node).partition(".")
            if root in imported:
                yield imported[root] + dot + rest


def prefixes(name):
    """For "a.b.c", these are "a", "a.b" and "a.b.c"."""
    parts = name.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def import_graph(folder):
    """For each module of the package, the others that it needs."""
    modules = modules_in(folder)
    graph = {module: set() for module in modules}
    for module, file in modules.items():
        for name in names_used(module, file):
            path = [each for each in prefixes(name) if each in modules]
            # Importing a module also runs the packages above it, unless the importer is in them.
            graph[module] |= set(path[-1:]) | (set(path) - set(prefixes(module)))
        graph[module].discard(module)
    return graph


def find_cycle(folder):
    """The modules of one cycle, each of which needs the next. Empty if there is none."""
    try:
        graphlib.TopologicalSorter(import_graph(folder)).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []


def test_the_package_has_no_import_cycle():
    folder = Path(oarlock.__file__).parent
    assert "oarlock._graph.program" in import_graph(folder)["oarlock._graph.build"]
    cycle = find_cycle(folder)
    assert not cycle, " -> ".join(cycle)


@pytest.mark.parametrize(
    ("source", "has_cycle"),
    [
        ("from pkg.high import f", True),
        ("from . import high", True),
        ("def g():\n    from pkg import high", True),
        ("import importlib\ndef g(): importlib.import_module('pkg.high')", True),
        ("from pkg import f", True),
        ("import pkg.leaf\ndef g(): pkg.high.f()", True),
        ("import pkg.leaf\ndef g(): pkg.f()", True),
        ("import pkg.leaf\ndef g(): getattr(pkg, 'f')()", True),
        ("from pkg import private\ndef g(): private.high.f()", True),
        ("from pkg.public.leaf import x", True),
        ("if TYPE_CHECKING:\n    pass\nelse:\n    import pkg.high", True),
        ("if TYPE_CHECKING:\n    import pkg.high", False),
        ("import pkg.leaf\ndef g(): return pkg.leaf.x", False),
        ("from pkg import leaf, private", False),
    ],
)
def test_every_way_to_close_a_cycle_is_found(tmp_path, source, has_cycle):
    files = {
        "__init__.py": "from pkg.high import f",
        "high.py": "import pkg.low",
        "low.py": source,
        "leaf.py": "x = 1",
        "private/__init__.py": "",
        "private/high.py": "import pkg.low",
        "public/__init__.py": "import pkg.low",
        "public/leaf.py": "x = 1",
    }
    for name, text in files.items():
        file = tmp_path / "pkg" / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    assert ("pkg.low" in find_cycle(tmp_path / "pkg")) == has_cycle
