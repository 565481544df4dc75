"""Fuzz with feedback from coverage: python -m tests.fuzz.guided [--seconds 300] [target ...]

Needs `pip install atheris`.
"""

import argparse
import gc
import hashlib
import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from random import Random
from types import CodeType, FunctionType

import atheris

import postroom
from tests.fuzz.mutation import damaged, rearranged
from tests.fuzz.running import TooSlow, check, give_up, place_of
from tests.fuzz.targets import TARGETS

WORK = Path(__file__).parents[2] / "benchmarks" / ".work" / "fuzz"
TIMEOUT = 20  # CPU seconds for one input, which instrumenting makes several times slower


def files_entered(target):
    """Those of postroom's source files that the seeds run."""
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    for seed in target.seeds:
        check(target, seed)
    sys.setprofile(None)
    return {file for file in files if file.startswith(postroom.__path__[0])}


def instrument(files):
    """Instrument these files and their neighbours. All of postroom would take a minute."""
    folders = set(map(os.path.dirname, files))
    for each in gc.get_objects():
        if type(each) is FunctionType and os.path.dirname(each.__code__.co_filename) in folders:
            atheris.instrument_func(each)


def words_in(constant):
    """The parser's own keywords, which coverage cannot lead to through a table or a pattern."""
    if isinstance(constant, CodeType):
        constant = constant.co_consts
    if isinstance(constant, tuple | frozenset):
        for each in constant:
            yield from words_in(each)
    elif isinstance(constant, str | bytes) and 1 < len(constant) < 40:
        yield constant.encode(errors="replace") if isinstance(constant, str) else constant


def write_dictionary(path, words):
    path.write_text("".join('"\\x{}"\n'.format(w.hex(" ").replace(" ", "\\x")) for w in words))


def mutate(names, data, most_bytes, seed):
    random = Random(seed)
    if b"xmlns" in data[:400] and random.random() < 0.9:
        return rearranged(data, names, random)[:most_bytes]
    if random.random() < 0.2:  # whole tokens keep more of the structure than bytes do
        return damaged(data, random).data[:most_bytes]
    return atheris.Mutate(data, most_bytes)


def fuzz(name, seconds):
    """Ends the process, with status 1 if an input failed. libFuzzer never returns."""
    target, folder = TARGETS[name], WORK / name
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    instrument(files := files_entered(target))
    codes = tuple(compile(Path(file).read_bytes(), file, "exec") for file in files)
    write_dictionary(folder / "words", words := sorted(set(words_in(codes))))
    mutator = partial(mutate, [word for word in words if re.fullmatch(rb"[a-zA-Z][\w-]+", word)])
    finds, count, began = {}, 0, time.process_time()

    def try_one(data):
        nonlocal count
        count += 1
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, TIMEOUT)
            check(target, data)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        except (Exception, TooSlow) as fault:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            if (place := place_of(fault)) not in finds:
                finds[place] = folder / f"find-{hashlib.sha1(data).hexdigest()[:8]}"
                finds[place].write_bytes(data)
                print(f"  {place}\n    {finds[place]}", flush=True)
        if time.process_time() > began + seconds:
            kept = len(os.listdir(corpus))
            print(f"{name}: {count} inputs, {kept} in the corpus, {len(finds)} finds", flush=True)
            os._exit(bool(finds))

    signal.signal(signal.SIGVTALRM, give_up)
    longest = max(4096, *(2 * len(seed) for seed in target.seeds))
    flags = [f"-dict={folder}/words", f"-artifact_prefix={folder}/", f"-max_len={longest}"]
    # Its own timeout counts wall time, which a busy machine stretches.
    atheris.Setup([name, str(corpus), "-timeout=86400", *flags], try_one, custom_mutator=mutator)
    with atheris.instrument_imports(include=["postroom"]):  # what is imported on demand
        atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=300, help="of CPU, for each target")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        fuzz(options.child, options.seconds)
    WORK.mkdir(parents=True, exist_ok=True)
    has_failed = False
    for name in options.targets or TARGETS:
        command = [sys.executable, "-m", __spec__.name, f"--seconds={options.seconds}"]
        with (WORK / f"{name}.log").open("w") as log:
            if subprocess.run([*command, "--child", name], stderr=log, check=False).returncode:
                print(f"{name} failed. libFuzzer's output is in {log.name}.", flush=True)
                has_failed = True
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
