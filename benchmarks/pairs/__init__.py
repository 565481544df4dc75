"""Each job done by postroom and by another program, side by side."""
