"""Print docs/reference.md from the signatures and docstrings of the public calls: `make reference`."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import broaden
from broaden import metrics, options

SOURCE = Path(broaden.__file__).parent
HEAD = """# Reference

The public calls, generated from their docstrings by `make reference`. `help(broaden.fit)` adds every
argument's type and an example, and `broaden COMMAND --help` covers the command line. Many calls share these:

| Arguments | Are |
|---|---|
| `interactions`, `history` | A [log](inputs.md). For one list, `history` is ids, `{id: rating}` or events |
| `items`, `vectors` | The [item table and vectors](inputs.md#items), or the ids asked about |
| `users` | One id or many, by default everyone. On Spark, ids or histories; in `evaluate`, a count |
| `candidates`, `lists` | A table of user, item and score, or of user, item and rank |
| `predictor` | The name of a [predictor](predictors.md) |
| `n`, `variety`, `reach`, `method`, `reach_method`, `repeats`, `seed` | [Settings](lists.md#settings) |
| `max_loss`, `favour`, `value`, `split` | The [budget](evaluation.md#evaluate), and how it is measured |
| `held_out`, `subtopics`, `reach_by`, `full`, `new_items` | What to [measure](evaluation.md#audit) |
| `**options` | The [keywords](#keywords) of the group that the signature names |
"""
SHARED = set(re.findall(r"`(\S+)`", " ".join(re.findall(r"^\|.*?\|", HEAD, re.MULTILINE))))
ORDER = "fit Model load rerank fit_reranker Reranker diversify audit Audit evaluate Evaluation tune Tuning"


def definitions(path: Path) -> dict[str, Any]:
    """Read, not imported, so that Spark need not be installed."""
    return {node.name: node for node in ast.parse(path.read_text()).body if hasattr(node, "name")}


def node_of(value: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def signature(name: str, node: ast.FunctionDef) -> str:
    arguments = node.args
    for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs):
        argument.annotation = None
    arguments.args = [argument for argument in arguments.args if argument.arg != "self"]
    return re.sub(r"'?Unpack\[(\w+)\]'?", r"\1", f"{name}({ast.unparse(arguments)})")


def entries(section: str) -> Iterator[tuple[str, str]]:
    for head, text in re.findall(r"^(\S.*)\n?((?:    .*\n?)*)", section, re.MULTILINE):
        yield head, " ".join(text.split())


def markdown(docstring: str) -> Iterator[str]:
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    yield summary.strip()
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title in ("Parameters", "Attributes"):
            rows = {head.partition(" : ")[0]: words for head, words in entries(text)}
            if title == "Parameters":
                rows = {name: words for name, words in rows.items() if {*name.split(", ")} - SHARED}
            yield "\n".join(f"- `{name}`: {words}" for name, words in rows.items() if is_own(words))
        elif title in ("Returns", "Raises"):
            yield " ".join(f"{title} {head}. {words}" for head, words in entries(text) if is_own(words))


def is_own(words: str) -> bool:
    """Tell whether an entry says more than "As for" another call."""
    return bool(words) and not words.startswith("As ")


def call(level: str, name: str, node: Any) -> Iterator[str]:
    yield f"{level} `{name}`"
    if isinstance(node, ast.FunctionDef):
        yield "```text\n" + textwrap.fill(signature(name, node), 110, subsequent_indent="    ") + "\n```"
    yield from markdown(ast.get_docstring(node) or "")


def members(kind: type) -> Iterator[tuple[str, Any]]:
    owners = [owner for owner in kind.__mro__ if owner.__module__.startswith("broaden")]
    nodes = {
        node.name: node
        for owner in owners[::-1]
        for node in node_of(owner).body
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_") and ast.get_docstring(node)
    }
    yield from sorted(nodes.items())


def keywords() -> Iterator[str]:
    yield "## Keywords"
    yield "The signatures name these groups from `broaden.options`, for use in annotations too."
    groups = {name: getattr(options, name) for name in options.__all__ if name.endswith("Options")}
    rows = ["| Group | Holds |", "|---|---|"]
    for name, group in groups.items():
        node = node_of(group)
        own = [field.target.id for field in node.body if isinstance(field, ast.AnnAssign)]
        own += [base.id for base in node.bases if base.id in groups]
        page = re.search(r"docs/([\w-]+\.md)", inspect.getdoc(group))
        rows.append(f"| {f'[`{name}`]({page[1]})' if page else f'`{name}`'} | {listed(own)} |")
    yield "\n".join(rows)


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def paragraphs() -> Iterator[str]:
    seen = set()
    for name in [*ORDER.split(), *sorted(set(broaden.__all__) - set(ORDER.split()))]:
        value = getattr(broaden, name)
        yield from call("##", f"broaden.{name}", node_of(value))
        nodes = dict(members(value) if inspect.isclass(value) else ())
        own = {member: node for member, node in nodes.items() if ast.dump(node) not in seen}
        seen.update(map(ast.dump, own.values()))
        properties = [
            member for member, node in own.items() if "property" in ast.unparse(node.decorator_list)
        ]
        yield "\n".join(f"- `{name}.{member}`: {ast.get_docstring(own[member])}" for member in properties)
        for member, node in own.items():
            if member not in properties:
                yield from call("###", f"{name}.{member}", node)
        if shared := [member for member in nodes if member not in own]:
            yield f"It also has {listed(shared)}, as above."
    for node in ast.parse((SOURCE / "spark" / "__init__.py").read_text()).body:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("broaden.spark."):
            found = definitions(SOURCE / "spark" / f"{node.module.rpartition('.')[2]}.py")
            for name in node.names:
                yield from call("##", f"broaden.spark.{name.name}", found[name.name])
    yield "## `broaden.metrics`"
    yield inspect.getdoc(metrics).partition("\n")[0] + f" `help` describes each: {listed(metrics.__all__)}."
    yield from keywords()


if __name__ == "__main__":
    print(HEAD, "\n\n".join(filter(None, paragraphs())), sep="\n")
