"""Plan, policy, journal, source; and undo."""
