"""The journal, laid out for people."""

from postroom.cli.terminal import Cell, print_table, say
from postroom.tools.declaration import Json

_REASONS = {
    "moved_since": "moved or deleted since",
    "changed_since": "changed since",
    "original_gone": "the original is gone, so this copy stays",
    "folder_gone": "its folder no longer exists",
    "name_taken": "a folder of the old name exists",
    "not_empty": "the folder is not empty",
    "unknown": "it is not known whether the change happened",
}


def _operation_row(item: Json) -> list[Cell]:
    counts = [f"{item[name]:,} {name}" for name in ("undone", "failed", "unknown") if name in item]
    return [
        Cell(item["operation"], "dim"),
        Cell(item["time"][:16].replace("T", " "), "cyan"),
        Cell(", ".join(item.get("accounts", ()))),
        Cell(item["summary"]),
        Cell(item.get("status", "").replace("_", " ") or f"{item['changed']:,} changed"),
        Cell(", ".join(counts), "yellow"),
    ]


def _step_row(item: Json) -> list[Cell]:
    marks = [f"+{m}" for m in item.get("added", ())] + [f"-{m}" for m in item.get("removed", ())]
    return [
        Cell(item.get("id", ""), "dim"),
        Cell(item["step"], "cyan"),
        Cell(item["folder"]),
        Cell(f"-> {item['to']}" if "to" in item else " ".join(marks)),
        Cell("undone" if "undone" in item else item["status"]),
        Cell(item.get("reason", ""), "yellow"),
    ]


def show_log(result: Json) -> None:
    rows = [_step_row(item) if "step" in item else _operation_row(item) for item in result["items"]]
    print_table(rows, shrinkable=(3,))
    if "status" in result:
        say(f"{result['summary']}: {result['status'].replace('_', ' ')}. {result.get('note', '')}")
    elif not rows:
        say("Nothing has been changed.")
    if "next_cursor" in result:
        say(f"{result['total']:,} in all; go on with --cursor {result['next_cursor']}", "dim")


def show_undo(result: Json) -> None:
    if "status" in result:
        status = result["status"].replace("_", " ")
        say(f"{result['operation']} is {status}. {result.get('note', '')}".strip())
        return
    say(f"Undid {result['undone']}: {result['changed']:,} changed back.")
    skipped = result.get("skipped", ())
    for each in skipped:
        why = each.get("message") or _REASONS.get(each["reason"], each["reason"])
        say(f"Left {each['id']} alone: {why}", "yellow")
    if "skipped_total" in result:
        say(f"And {result['skipped_total'] - len(skipped):,} more.", "yellow")
    if "note" in result:
        say(result["note"], "yellow")
    if result["changed"]:
        say(f"To repeat the change: postroom undo {result['operation']}", "dim")
