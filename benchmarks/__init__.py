"""Measurements beside other programs. Run one with `python -m benchmarks.NAME`."""
