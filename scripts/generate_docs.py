"""Write the pages that come from the code. A test fails while any is out of date."""

import json
import re
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from postroom import tools as tools_package
from postroom.config import tool_index
from postroom.config.keys import CONFIG
from postroom.config.values import Key, Schema
from postroom.tools.declaration import DECLARED
from postroom.tools.manual import TOPICS, tool_page
from postroom.tools.other_servers import counterparts

DOCS = Path(__file__).resolve().parents[1] / "docs"
_NOTICE = "<!-- Written by scripts/generate_docs.py from {}. -->\n"
_TOOL_INDEX = '''\
"""Each tool's module in `postroom.tools`, so that a command imports only the one that it calls.

Written by scripts/generate_docs.py from the tools' declarations.
"""

TOOLS = {
%s}
'''
_TOOLS_INTRODUCTION = """\
# Tools

This page lists every tool that postroom offers to an assistant. You can also call a tool yourself,
with `postroom call TOOL JSON`. [Results and limits](results.md) explains what all results have in
common, and [Queries](query.md) explains the search language.
"""


def declared_tools() -> dict[str, str]:
    """Each tool's module in `postroom.tools`. Tools keep their order, and new ones come last."""
    for each in iter_modules(tools_package.__path__):
        import_module(f"postroom.tools.{each.name}")
    found = {name: tool.function.__module__.rpartition(".")[2] for name, tool in DECLARED.items()}
    return {name: found[name] for name in (*tool_index.TOOLS, *found) if name in found}


def config_schema() -> Schema:
    """A JSON Schema of each key's type. Rules that involve several keys are not in it."""
    schema = CONFIG.schema()
    account = schema["properties"]["accounts"]["additionalProperties"]
    # A preset supplies the hosts.
    hosts = {
        name: {"required": account["properties"][name].pop("required")} for name in ("imap", "smtp")
    }
    account |= {"if": {"required": ["provider"]}, "else": {"properties": hosts}}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "postroom configuration",
        **schema,
    }


def key_tables() -> str:
    """A Markdown section for each table of keys. A key that tables share is described once."""
    sections = []
    described_under: dict[int, str] = {}
    for title, table in {table.title: table for table in CONFIG.walk()}.items():
        own = [key for key in table.keys if described_under.setdefault(id(key), title) == title]
        lines = [f"### {title}", "", "| Key | Type | Default | Meaning |", "|---|---|---|---|"]
        lines += map(_key_row, own)
        if shared := [key for key in table.keys if key not in own]:
            names = ", ".join(f"`{key.name}`" for key in shared)
            lines += ["", f"It also takes these keys of {described_under[id(shared[0])]}: {names}."]
        sections.append("\n".join(lines))
    return "\n\n".join(sections)


def _key_row(key: Key) -> str:
    default = "" if key.default is None else f"`{json.dumps(key.default)}`"
    cells = (f"`{key.name}`", key.kind.label, "required" if key.required else default)
    return f"| {' | '.join(cells)} | {key.description} |"


def counterpart_table(server: str) -> str:
    lines = ["| Its tool | In postroom | Its arguments |", "|---|---|---|"]
    for row in (each for each in counterparts() if each.server == server):
        tools = ", ".join(f"`{name}`" for name in row.tools)
        mapped = (f"`{theirs}` → `{ours}`" for theirs, ours in row.arguments.items())
        lines.append(f"| {tools} | {row.ours} | {'; '.join(mapped)} |")
    return "\n".join(lines)


def _topic(name: str) -> str:
    return (TOPICS / f"{name}.md").read_text(encoding="utf-8")


def _results_and_limits() -> str:
    """Two of the assistant's topics, as one page."""
    results = _topic("results").replace("# Results", "# Results and limits", 1)
    return f"{results}\n#{_topic('limits')}"


def pages() -> dict[Path, str]:
    modules = declared_tools()
    tools = "\n".join([_TOOLS_INTRODUCTION, *(tool_page(DECLARED[name]) for name in modules)])
    index = "".join(f'    "{name}": "{module}",\n' for name, module in modules.items())
    configuration = re.sub(
        r"(?s)(?<=<!-- keys -->\n).*(?=\n<!-- /keys -->)",
        lambda _: key_tables(),
        (DOCS / "configuration.md").read_text(encoding="utf-8"),
    )
    migrating = re.sub(
        r"(?s)(<!-- tools of (\S+) -->\n).*?(?=\n<!-- /tools -->)",
        lambda found: found[1] + counterpart_table(found[2]),
        (DOCS / "migrating.md").read_text(encoding="utf-8"),
    )
    return {
        DOCS / "migrating.md": migrating,
        Path(tool_index.__file__): _TOOL_INDEX % index,
        DOCS / "tools.md": _NOTICE.format("the tools' declarations") + tools,
        DOCS / "configuration.md": configuration,
        DOCS / "config.schema.json": json.dumps(config_schema(), indent=2) + "\n",
        DOCS / "query.md": _NOTICE.format("src/postroom/tools/topics") + _topic("query"),
        DOCS / "results.md": _NOTICE.format("src/postroom/tools/topics") + _results_and_limits(),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
