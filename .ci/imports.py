"""Fails if an import in src/ points up or along a row of the layout in docs/architecture.md, or closes a circle."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Module = tuple[str, ...]


def expand(tree: str) -> Iterator[Module]:
    """The paths in `a::{b, c::{d, e}}`."""
    stack: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},*]", re.sub(r" as \w+", "", tree)) + [","]:
        if token == "{":
            stack.append(path)
        elif token in ",}":
            if len(path) > len(stack[-1]):
                yield path
            if token == "}":
                stack.pop()
            path = stack[-1]
        else:
            path += (token,)


def sources() -> dict[Module, str]:
    """Each module of the library, without its comments and tests."""
    found = {}
    for file in (ROOT / "src").rglob("*.rs"):
        module = tuple(part for part in file.relative_to(ROOT / "src").with_suffix("").parts if part != "mod")
        if module[0] not in ("lib", "main", "cli") and not module[-1].endswith("tests"):
            found[module] = re.sub(r"//.*", "", file.read_text().split("#[cfg(test)]\nmod tests {")[0])
    return found


SOURCES = sources()


def paths(module: Module, pattern: str) -> Iterator[Module]:
    """The paths into this crate that the pattern finds in a module, from the crate's root."""
    for tree in re.findall(pattern, SOURCES[module], flags=re.MULTILINE):
        for path in expand(tree):
            ups = path.count("super")
            if path[0] == "crate":
                yield path[1:]
            elif path[0] == "self":
                yield module + path[1:]
            elif ups or module + path[:1] in SOURCES:
                yield module[: len(module) - ups] + path[ups:]


USES = {module: list(paths(module, r"^\s*(?:pub\S* )?use ([^;]+);")) for module in SOURCES}


def home(path: Module) -> Module:
    """The module that defines an item, through any re-exports."""
    module = max((path[:end] for end in range(len(path) + 1) if path[:end] in SOURCES), key=len, default=())
    name = path[len(module) : len(module) + 1]
    imported = [own for own in USES.get(module, []) if own[-1:] == name and own != module + name]
    return home(imported[0]) if imported else module


def main() -> None:
    rows = re.findall(r"^\| ((?:`\w+`(?:, )?)+) \|", (ROOT / "docs/architecture.md").read_text(), flags=re.MULTILINE)
    level = {name: at for at, row in enumerate(rows) for name in re.findall(r"\w+", row)}
    used = r"^\s*use ([^;]+);", r"\b((?:crate|super)(?:::\w+)+)"
    files = {
        module: {home(path) for pattern in used for path in paths(module, pattern)} - {module, ()} for module in SOURCES
    }
    faults = [
        f"{'::'.join(module)} imports {'::'.join(other)}"
        for module, others in files.items()
        for other in others
        if other[0] != module[0] and level[other[0]] <= level[module[0]]
    ]
    # Folders must not form a circle either, so the graph is also checked with their files merged.
    for depth in range(max(map(len, files)), 0, -1):
        graph: dict[Module, set[Module]] = {}
        for module, others in files.items():
            graph.setdefault(module[:depth], set()).update({other[:depth] for other in others} - {module[:depth]})
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            faults.append("a circle: " + " <- ".join("::".join(module) for module in error.args[1]))
    sys.exit("\n".join(sorted(set(faults))) or None)


if __name__ == "__main__":
    main()
