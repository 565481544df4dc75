import json
import re
from pathlib import Path

import postroom
from postroom.cli.parser import build_parser


def test_server_json_describes_this_release():
    server = json.loads((Path(__file__).parents[1] / "server.json").read_text("utf-8"))
    [package] = server["packages"]

    assert server["version"] == package["version"] == postroom.__version__
    assert re.fullmatch(r"[a-z0-9.-]+/postroom", server["name"])
    assert len(server["description"]) <= 100  # the registry's limit
    words = [argument["value"] for argument in package["packageArguments"]]
    assert build_parser().parse_args(words).command == "serve"
