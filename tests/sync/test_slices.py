import pytest

from postroom.sync.scheduler import is_slice_over


@pytest.mark.parametrize(
    ("elapsed", "listing", "is_over"),
    [(299, 1, False), (301, 1, True), (401, 400, False), (799, 40, False), (801, 40, True)],
)
def test_a_long_sync_starts_over_only_when_listing_again_costs_little(elapsed, listing, is_over):
    assert is_slice_over(elapsed, listing) == is_over
