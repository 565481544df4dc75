"""postroom doctor."""

from postroom.app.doctor import Finding, examine
from postroom.app.room import Postroom
from postroom.cli.terminal import print_json, say

_STYLES = {"ok": "", "warning": "yellow", "failed": "red"}


def run_doctor(room: Postroom, as_json: bool) -> int:
    found = list(examine(room))
    if as_json:
        items = [{"check": check, **finding._asdict()} for check, finding in found]
        print_json({"items": [{key: text for key, text in item.items() if text} for item in items]})
    else:
        _show(found)
    return int(any(finding.status == "failed" for _, finding in found))


def _show(found: list[tuple[str, Finding]]) -> None:
    last_heading = ""
    for check, finding in found:
        heading = f"{check}: {finding.subject}" if finding.subject else check
        if heading != last_heading:
            say(heading, "bold")
            last_heading = heading
        say(f"  {finding.status:8} {finding.message}", _STYLES[finding.status])
        if finding.fix:
            say(f"  {'':8} {finding.fix}")
