"""A parsing process. It ends when its input does, so it never outlives its parent."""

import gc
import pickle
import signal
import sys

from postroom.catalog.records import make_records


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Parsing makes many short-lived objects and few cycles.
    gc.freeze()
    gc.set_threshold(50_000)
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    while True:
        try:
            account_key, copies = pickle.load(requests)
        except EOFError:
            return
        pickle.dump(make_records(account_key, copies), answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()


if __name__ == "__main__":
    main()
