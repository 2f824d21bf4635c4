"""Print docs/reference.md from the signatures and docstrings of the public calls: `make reference`."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import broaden
from broaden import options

SOURCE = Path(broaden.__file__).parent
HEAD = """# Reference

The public calls, generated from their docstrings by `make reference`. Examples use the files of
`broaden demo --write .`, and `model` is `broaden.fit("ratings.csv", items="items.csv")`.
[Evaluation](evaluation.md) covers `broaden.metrics`, and `broaden COMMAND --help` the command line.
"""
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
    return re.sub(r"Unpack\[(\w+)\]", r"\1", f"{name}({ast.unparse(arguments)})")


def entries(section: str) -> Iterator[tuple[str, str]]:
    for head, text in re.findall(r"^(\S.*)\n?((?:    .*\n?)*)", section, re.MULTILINE):
        yield head, " ".join(text.split())


def markdown(docstring: str) -> Iterator[str]:
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    yield summary.strip()
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            yield f"```pycon\n{text.strip()}\n```"
        elif title in ("Parameters", "Attributes"):
            rows = ((*head.partition(" : ")[::2], words) for head, words in entries(text))
            yield "\n".join(f"- `{name}`{kind and f' ({kind})'}: {words}" for name, kind, words in rows)
        elif title in ("Returns", "Yields", "Raises"):
            yield " ".join(f"{title} {head}. {words}".strip() for head, words in entries(text))
        else:
            yield text.strip()


def call(level: str, name: str, node: Any) -> Iterator[str]:
    yield f"{level} `{name}`"
    if isinstance(node, ast.FunctionDef) and "property" not in ast.unparse(node.decorator_list):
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
    yield "The groups in `broaden.options` that the signatures name."
    groups = {name: getattr(options, name) for name in options.__all__ if name.endswith("Options")}
    for name, group in groups.items():
        node = node_of(group)
        own = [f"`{field.target.id}`" for field in node.body if isinstance(field, ast.AnnAssign)]
        own += [f"those of `{base.id}`" for base in node.bases if base.id in groups]
        about = re.sub(r"docs/([\w-]+)\.md", r"[\1](\1.md)", inspect.getdoc(group))
        yield f"**`{name}`**: {', '.join(own)}. {about}"


def paragraphs() -> Iterator[str]:
    described = set()
    for name in [*ORDER.split(), *sorted(set(broaden.__all__) - set(ORDER.split()))]:
        value = getattr(broaden, name)
        yield from call("##", f"broaden.{name}", node_of(value))
        shared = []
        for member, node in members(value) if inspect.isclass(value) else ():
            if (text := ast.dump(node)) in described:
                shared.append(f"`{member}`")
            else:
                described.add(text)
                yield from call("###", f"{name}.{member}", node)
        if shared:
            yield f"It also has {', '.join(shared)}, as above."
    for node in ast.parse((SOURCE / "spark" / "__init__.py").read_text()).body:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("broaden.spark."):
            found = definitions(SOURCE / "spark" / f"{node.module.rpartition('.')[2]}.py")
            for name in node.names:
                yield from call("##", f"broaden.spark.{name.name}", found[name.name])
    yield from keywords()


if __name__ == "__main__":
    print(HEAD, "\n\n".join(filter(None, paragraphs())), sep="\n")
