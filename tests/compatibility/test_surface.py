"""What callers rely on may grow, and nothing else."""

from tests.compatibility import surface
from tests.compatibility.home import RELEASES, restored


def test_the_surface_is_the_pinned_one(tmp_path):
    with restored(RELEASES / "1.0.0", tmp_path) as (home, tools):
        now = surface.current(home, tools)

    assert surface.breaches(surface.pinned(), now) == []
    assert sorted(now - surface.pinned()) == [], "Add these with scripts/pin.py surface."


def test_only_removals_and_new_demands_are_breaches():
    before = {"tool a", "tool a x", "tool a x is required", "tool a y", "tool a y = red"}
    grown = before - {"tool a x is required"} | {"tool a z", "tool b", "tool b x is required"}

    assert surface.breaches(before, grown) == []
    assert surface.breaches(before, before - {"tool a y = red"}) == ["gone: tool a y = red"]
    assert surface.breaches(before, before | {"tool a y is required"}) == [
        "new: tool a y is required"
    ]
