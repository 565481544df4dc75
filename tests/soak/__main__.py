"""python -m tests.soak --faults 1000 --seed 1"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from itertools import groupby

from tests.soak.checks import violations
from tests.soak.soak import soaking

# A renumbering or a rebuilt cache would hide what had gone wrong in the catalog before it.
_FAULTS_BETWEEN_CHECKS = 100
# Then the account starts anew, since each check and many calls cost more as mail and journal grow.
_FAULTS_ON_ONE_ACCOUNT = 500
_MOST_SHOWN = 10


def run(faults, seed):
    """Whether every check held."""
    started, totals, found = time.monotonic(), defaultdict(Counter), []
    while (before := totals["faults"].total()) < faults and not found:
        shutil.rmtree(os.environ["POSTROOM_HOME"], ignore_errors=True)
        with soaking(f"{seed}.{before}") as soak:
            struck, most = soak.faults.struck, min(faults - before, _FAULTS_ON_ONE_ACCOUNT)
            while struck.total() < most and not found:
                goal = min(most, struck.total() + _FAULTS_BETWEEN_CHECKS)
                while struck.total() < goal:
                    soak.work()
                    soak.faults.inject()
                seen = soak.evidence()
                found = violations(seen)
                totals["answers"].update(map(_kind_of, seen.answers))
                soak.crew.answers.clear()
                seconds = time.monotonic() - started
                print(f"{before + struck.total()} faults, {seconds:.0f} s", flush=True)
            if found:
                soak.keep(seen)
        for name, counts in _counts(soak, seen).items():
            totals[name].update(counts)
    for name, counts in totals.items():
        print(f"{name}:", ", ".join(f"{key} {count}" for key, count in sorted(counts.items())))
    for check, own in groupby(found, lambda line: line.partition(":")[0]):
        lines = list(own)
        print(f"{check} failed {len(lines)} times, first:", *lines[:_MOST_SHOWN], sep="\n  ")
    if not found:
        print("Every check held.")
    return not found


def _counts(soak, seen):
    moves = (row for row in seen.rows if (row.step.kind, row.status) == ("move", "done"))
    return {
        "faults": soak.faults.struck,
        "finished": soak.crew.finished,
        "briefings": ["incomplete" if each.incomplete else "checked" for each in seen.briefings],
        "journal": [f"{row.step.kind} {row.status}" for row in seen.rows],
        "moved": [seen.subjects.get(row.step.message, "unnamed").split()[0] for row in moves],
        "outbox": [item.state for item in seen.outbox],
        "received by SMTP": [each.subject.split()[-2] for each in seen.received],
    }


def _kind_of(answer):
    kind = "incomplete" if answer.incomplete else "checked"
    return f"{kind} on waking" if answer.is_after_sleep else kind


def main():
    parser = argparse.ArgumentParser(description="Soak postroom in faults, then check the mail.")
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that Dovecot is stopped
    if options.faults < 1:
        parser.error("--faults must be at least 1")
    home, has_held = tempfile.mkdtemp(prefix="soak-"), False
    for name in [n for n in os.environ if n.startswith(("XDG_", "MAIL_", "MBSYNC_"))]:
        del os.environ[name]
    os.environ.update(HOME=home, POSTROOM_HOME=f"{home}/postroom")
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.null.Keyring"
    try:
        has_held = run(options.faults, options.seed)
    finally:
        if has_held:
            shutil.rmtree(home)
        else:
            print(f"The evidence is in {home}/postroom. Its `timeline` says who did what, when.")
    return 0 if has_held else 1


if __name__ == "__main__":
    sys.exit(main())
