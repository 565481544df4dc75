"""Write the pages that come from the code. A test fails while any is out of date."""

import json
import re
from pathlib import Path

from postroom.config.schema import config_schema, key_tables
from postroom.tools.manual import TOPICS, tool_page
from postroom.tools.registry import all_tools

DOCS = Path(__file__).resolve().parents[1] / "docs"
_NOTICE = "<!-- Written by scripts/generate_docs.py from {}. -->\n"
_TOOLS_INTRODUCTION = """\
# Tools

Each is an MCP tool and `postroom call TOOL JSON`. [Results](results.md) has what they share.
"""


def pages() -> dict[Path, str]:
    tools = "\n".join([_TOOLS_INTRODUCTION, *map(tool_page, all_tools())])
    configuration = re.sub(
        r"(?s)(?<=<!-- keys -->\n).*(?=\n<!-- /keys -->)",
        lambda _: key_tables(),
        (DOCS / "configuration.md").read_text(encoding="utf-8"),
    )
    return {
        DOCS / "tools.md": _NOTICE.format("the tools' declarations") + tools,
        DOCS / "configuration.md": configuration,
        DOCS / "config.schema.json": json.dumps(config_schema(), indent=2) + "\n",
    } | {
        DOCS / topic.name: _NOTICE.format("src/postroom/tools/topics")
        + topic.read_text(encoding="utf-8")
        for topic in TOPICS.glob("*.md")
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
