"""python -m tests.soak --faults 1000 --seed 1"""

import argparse
import os
import signal
import sys
import tempfile
import time
from collections import Counter

from tests.soak.checks import violations
from tests.soak.soak import soaking

# A renumbering or a rebuilt cache would hide what had gone wrong in the catalog before it.
_FAULTS_BETWEEN_CHECKS = 100


def run(faults, seed):
    started = time.monotonic()
    with soaking(seed) as soak:
        struck, found = soak.faults.struck, []
        while struck.total() < faults and not found:
            goal = min(faults, struck.total() + _FAULTS_BETWEEN_CHECKS)
            while struck.total() < goal:
                soak.work()
                soak.faults.inject()
            seen = soak.evidence()
            found = violations(seen)
            print(f"{struck.total()} faults, {time.monotonic() - started:.0f} s", flush=True)
    for name, counts in {
        "faults": struck,
        "finished": soak.crew.finished,
        "journal": Counter(f"{row.step.kind} {row.status}" for row in seen.rows),
        "outbox": Counter(item.state for item in seen.outbox.values()),
        "mail": {"on the server": len(seen.server), "received by SMTP": len(seen.received)},
    }.items():
        print(f"{name}:", ", ".join(f"{key} {count}" for key, count in sorted(counts.items())))
    print(*found or ["Every check held."], sep="\n")
    return bool(found)


def main():
    parser = argparse.ArgumentParser(description="Soak postroom in faults, then check the mail.")
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that Dovecot is stopped
    if options.faults < 1:
        parser.error("--faults must be at least 1")
    with tempfile.TemporaryDirectory(prefix="soak-") as home:
        for name in [n for n in os.environ if n.startswith(("XDG_", "MAIL_", "MBSYNC_"))]:
            del os.environ[name]
        os.environ.update(HOME=home, POSTROOM_HOME=f"{home}/postroom")
        os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.null.Keyring"
        return run(options.faults, options.seed)


if __name__ == "__main__":
    sys.exit(main())
