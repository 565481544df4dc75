from random import Random

import pytest

from tests.fuzz.mutation import damaged, stretched
from tests.fuzz.running import check
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_keeps_its_invariants_on_damaged_input(name):
    target, random = TARGETS[name], Random(1)
    for seed in target.seeds:
        assert check(target, seed)
        for _ in range(40):
            check(target, damaged(seed, random).data)
        for _ in range(3):
            check(target, stretched(seed, random, 5000).data)
