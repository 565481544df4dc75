"""Fuzz for longer: python -m tests.fuzz.running [--seconds 12] [--seed 1] [target ...]"""

import argparse
import gc
import signal
import sys
import time
import traceback
from random import Random

from tests.fuzz.mutation import damaged, stretched
from tests.fuzz.targets import TARGETS

STRETCHED_BYTES = 8000
NOTICEABLE_SECONDS = 0.01


class TooSlow(BaseException):
    """No Exception, which a parser might catch."""


def check(target, data):
    """Whether the input was read, and not refused."""
    try:
        target.check(data)
    except target.refusals:
        return False
    return True


def seconds_for(target, given):
    began = time.process_time()
    gc.disable()  # a collection would look like growth
    try:
        check(target, given.data)
        return time.process_time() - began
    finally:
        gc.enable()


def check_growth(target, given):
    """Four times the input may not take ten times as long."""
    seconds = seconds_for(target, given)
    if given.times and seconds > NOTICEABLE_SECONDS:
        longer = given._replace(times=given.times * 4)
        if all(seconds_for(target, longer) > 10 * seconds_for(target, given) for _ in range(2)):
            raise TooSlow


def place_of(fault):
    frames = traceback.extract_tb(fault.__traceback__)
    ours = [each for each in frames if "postroom" in each.filename] or frames
    return f"{type(fault).__name__} {ours[-1].filename}:{ours[-1].lineno}"


def fuzz(target, seconds, seed, timeout):
    """How many inputs were tried, and the first for each place that failed."""
    random, finds, count = Random(seed), {}, 0
    began, stretching = time.process_time(), 0.0
    while (now := time.process_time()) < began + seconds:
        sound = random.choice(target.seeds)
        is_long = stretching < (now - began) * 0.6
        given = stretched(sound, random, STRETCHED_BYTES) if is_long else damaged(sound, random)
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, timeout)
            check_growth(target, given)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        except (Exception, TooSlow) as fault:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            place = place_of(fault)
            is_slow = isinstance(fault, TooSlow)  # whose place says little
            finds.setdefault(f"{place} {given.piece[:9]}" if is_slow else place, given)
        stretching += (time.process_time() - now) * is_long
        count += 1
    return count, finds


def give_up(*_):
    raise TooSlow


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=12, help="of CPU, for each target")
    parser.add_argument("--timeout", type=float, default=10, help="CPU seconds for one input")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    signal.signal(signal.SIGVTALRM, give_up)
    has_found = False
    for name in options.targets or TARGETS:
        check(TARGETS[name], TARGETS[name].seeds[0])  # imports take none of the timeout
        count, finds = fuzz(TARGETS[name], options.seconds, options.seed, options.timeout)
        print(f"{name}: {count} inputs, {len(finds)} finds", flush=True)
        for place, given in finds.items():
            print(f"  {place}\n    {given}", flush=True)
            has_found = True
    return int(has_found)


if __name__ == "__main__":
    sys.exit(main())
