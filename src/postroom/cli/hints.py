"""Rewords errors, hints and notes, which are written for an assistant, for a person at a terminal.

Only postroom's own phrases are replaced, and never inside quotation marks or a list of names, where
a message repeats what the user or a mail said. A phrase must therefore name a tool, or be too long
to occur by chance. tests/cli/test_hints.py finds any phrase that is missing here.
"""

import re

from postroom.system.installation import own_command

# The commands that stand for each tool.
_COMMANDS = {
    "count_mail": "count",
    "follow_up": "done snooze remind unmark",
    "get_briefing": "briefing",
    "list_accounts": "accounts",
    "list_events": "agenda",
    "list_operations": "log",
    "read_attachment": "attachment",
    "read_mail": "read",
    "read_thread": "thread",
    "search_mail": "search",
    "sync_mail": "sync",
    "undo": "undo",
    "update_mail": "move archive trash",
}
_TOOL = f"(?P<tool>{'|'.join(_COMMANDS)})"
_FLAG = "^(?P<flag>until|limit|offset|last|minutes|since|start|end|attendees|wait_seconds)"
_QUOTED = r"""(?<![\w=])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)|“[^”]*”"""
_LISTED = r"(?:It is in:|in several folders:|Move it from|There are:|[Oo]ne of:) .*"
_SENTENCE = r"(?:^|(?<=[.)] ))"
_CLAUSE = r"(?:^|(?<=[.;:,] )|(?<=\())"

# In a replacement, {tool} is the command for the tool that matched, {flag} the flag for the
# argument, and {command} the command that is running. Earlier phrases go first.
_SENTENCES = {
    r"See manual\(topic=\"\w+\"\)\.": "",
    r"total is how many matches are on offer, .*? count of mail\.": "",
    r"Call sync_mail again": "Run `postroom sync` again",
    r"Call sync_mail\b": "Run `postroom sync`",
    r"Call again with from_folder set to one of them": "Name one of them with --from-folder",
    r"Call again with the query, to make a new plan": "Run the command again",
    r"Call again with part set to one of: (?P<rest>.*)": "Add one of these parts: {rest}",
    r"Call again with part=(?P<rest>\S+) and save=true.*": "Save part {rest} with --save.",
    r"Call again with save=true.*": "To save it, add --save.",
    r"Call again with one of: (?P<rest>.*)": "Give one of: {rest}",
    r"Call again without it": "Leave --cursor out",
    r"Call undo again": "Run `postroom undo` again",
    r"(?:Call again|Repeat the call)\.": "Try again.",
    r"Look at it again, then repeat the call": "Look at it, then try again",
    r"This cursor is not from a call with these arguments": "This cursor is from another command",
    r"Repeat the call that gave next_cursor, adding only the cursor": (
        "Repeat the command that printed it, adding only --cursor"
    ),
    r"Pass the next_offset of the last result, or omit it": "Leave --offset out",
    r"Split it over several calls": "Split it over several commands",
    r"ids takes at most (?P<rest>\d+) items": "`postroom {command}` takes at most {rest} ids",
    r"ids? is required": "Give a message's id",
    r"search_mail gives messages' ids": "`postroom search` shows messages' ids",
    r"list_accounts shows: (?P<rest>.*)": "The accounts are: {rest}",
    r"list_accounts shows the folders, and manage_folder\S+ makes one": (
        "`postroom accounts` shows the folders. Make a new one in your mail program"
    ),
    r"read_mail with format=\"parts\"": "`postroom read ID --format parts`",
    r"Name one: count_mail (?P<rest>.*?) with `by`": "Name one: `postroom count --by` {rest}",
    r"Set account to one of": "Set --account to one of",
    r"Give account to keep": "Add --account to keep",
    r"Give operation, as a change's result names it": "Name the operation",
    r"Name the folder that it is filed in, with from_folder": (
        "Name the folder that it is filed in, with --from-folder"
    ),
    r"Label it with copy_to,": "Label it in your mail program,",
    r"search_mail, update_mail and postroom's own saved searches take it": (
        "`postroom search`, --query and postroom's own saved searches take it"
    ),
    r"Use move_to\.": "Move it instead.",
    r"To remove the extra copies, give this query to update_mail": (
        "To remove the extra copies, give this query to `postroom trash --query`"
    ),
    r"The same mail in other accounts was left as it is \(also_in[^)]*\)": (
        "The same mail in other accounts was left as it is"
    ),
    r"Apply it whole: the owner then approves it once": "You then approve it in the outbox",
    r"`about` gives the best matches first, so it cannot have sort='(?P<rest>\w+)'": (
        "--about gives the best matches first, so it cannot go with --sort {rest}"
    ),
    r"`about` gives the best matches first, so it cannot have reverse": (
        "--about gives the best matches first, so it cannot go with --reverse"
    ),
    r"Leave sort and reverse out, or put exact words in `query` in place of `about`": (
        "Leave --sort and --reverse out, or search for exact words without --about"
    ),
    r"Leave group out, and add query=\"has:attachment\"": (
        "Leave --group out, and add has:attachment"
    ),
    r"Put filters in `query`, beside `about`": "Put filters before --about",
    r"`about` ": "--about ",
    r"more=(?=['\"])": "--more ",
    r"attendees is for kind=\"free\"": "--attendees goes with --kind free",
    r"query finds the events with a person": "To find the events with a person, give their name",
    r"Free time takes no query": "--kind free takes no words",
    r"end (?P<rest>\(.*?\)) must be after start": "--end {rest} must be after --start",
    r"recurrence_id needs an id": "--recurrence-id needs --id",
    r"Use a recurrence_id from list_events": "Use a --recurrence-id from `postroom agenda --json`",
    r"end is exclusive: (?P<rest>.*?)\. start is": "--end is exclusive: {rest}. --start is",
    r"(?P<rest>snooze|remind) needs until": "To {rest}, add --until",
    _FLAG + r"(?= (?:is|must|takes|has)\b)": "{flag}",
    r"No account is open for " + _TOOL: "No account is open for {tool}",
    _TOOL + r" has nothing to work on": "{tool} has nothing to work on",
    r"The owner can make room there, or change download_dir": "Name another folder with --to",
    r"The plain-text version says something different; format=text": (
        "The plain-text version says something different; --format text"
    ),
    r"The owner (?=can|must)": "You ",
    r"Only the owner can change that, in": "You can change that in",
    r"Only the owner can": "You can",
    r"Ask the owner to review them, or cancel some with undo": "Review them with `postroom outbox`",
    r"save_draft (?:leaves|keeps) [^.]*\.": "",
}
_CLAUSES = {
    # The commands fetch the rest, or print their own line on how to.
    r"[Cc]ut to fit: call again with (?:that one id and )?offset=next_offset(?:; |\.$)?": "",
    r"[Ff]olders were cut: call again with account and offset=next_offset": "folders were cut",
    r"(?i:not all fitted|time ran out): call again with the ids under remaining(?:; |\.$)?": "",
    r"\d+ could not be read, as listed under failed(?:; |\.$)?": "",
    r"call again for": "see",
    r"call again soon": "try again soon",
    r"call again with cursor=": "add --cursor ",
    r"call again without last": "leave --last out",
    r"call update_mail with this plan": "run the command again",
    r"call undo\(operation=\"(?P<rest>[\w-]+)\"\) again": "run `postroom undo {rest}` again",
    r"list_operations looks again, and undo covers": (
        "`postroom log` looks again, and `postroom undo` covers"
    ),
    r"show_hidden adds (?P<rest>it|them) in read_mail": "`postroom read --show-hidden` adds {rest}",
    r"show_hidden adds (?P<rest>it|them)": "--show-hidden adds {rest}",
    r"format=\"?(?P<rest>\w+)\"?(?= (?:lists|shows) )": "--format {rest}",
    r"in search_mail with group=\"attachment\"": "with `postroom search --group attachment`",
    r"which list_accounts shows": "which `postroom accounts` shows",
    r"since read_mail is off": "since `postroom read` is off",
    r"export_mail saves it": "`postroom call export_mail` saves it",
    r"open_in_thunderbird shows a mail": "where you can open the mail",
    r"(?P<rest>[Oo]r |where |which |)the owner can"
    r"(?= (?:do it there|enable it in|lift\.|set (?:url|the account's)|switch on Offline"
    r"|turn on Full Disk))": "{rest}you can",
    r"which another call may do": "which another try may do",
    r"[Aa]sks and due are left out": "Requests and deadlines are left out",
    r"(?<=\()" + _TOOL + r"(?=\))": "see {tool}",
    f"(?i:{_TOOL})"
    + r"(?= (?:shows|gives|says|finishes|can save|has more|is off|is not|looks)\b)": "{tool}",
}
_PHRASES = [
    *((_SENTENCE + phrase, said) for phrase, said in _SENTENCES.items()),
    *((_CLAUSE + phrase, said) for phrase, said in _CLAUSES.items()),
    (r"(?<= doctor` tells )the owner", "you"),
    (r"until the owner corrects it", "until you correct it"),
    (r"(?<=gives the time of )those in unknown", "some attendees"),
    (r"(?:(?<=\d with )|(?<=: ))more='(?P<rest>[\w:]+)'", "--more {rest}"),
    (r"it will await the owner's review", "it will await your review"),
]
_LITERAL_START = re.compile(r"[A-Za-z_` ]{4,}(?![?*])")


def reworded(text: str, command: str) -> str:
    """Return the text with commands and flags in place of tools and their arguments."""
    # Compiling every phrase would take longer than a search does.
    patterns = [(re.compile(p, re.DOTALL), said) for p, said in _PHRASES if _may_match(p, text)]
    foreign = [match.span() for each in (_QUOTED, _LISTED) for match in re.finditer(each, text)]
    found = [
        (match, said)
        for pattern, said in patterns
        for match in pattern.finditer(text)
        if not any(start < match.start() < end for start, end in foreign)
    ]
    pieces, done = [], 0
    for match, said in sorted(found, key=lambda each: each[0].start()):
        if match.start() >= done:
            said = said.replace("`postroom ", "`{postroom} ")
            pieces += [text[done : match.start()], said.format_map(_fields(match, command))]
            done = match.end()
    return "".join([*pieces, text[done:]]).strip().removesuffix(";") if found else text


def _may_match(pattern: str, text: str) -> bool:
    start = _LITERAL_START.match(pattern.removeprefix(_SENTENCE).removeprefix(_CLAUSE))
    return not start or start[0] in text


def _fields(match: re.Match[str], command: str) -> dict[str, str]:
    fields = {"postroom": own_command(), "command": command, **match.groupdict()}
    if "flag" in fields:
        fields["flag"] = "--" + fields["flag"].replace("_", "-")
    if "tool" in fields:
        names = _COMMANDS[fields["tool"].lower()].split()
        fields["tool"] = f"`{own_command([command if command in names else names[0]])}`"
    return fields
