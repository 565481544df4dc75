"""Whatever reaches another person: stage, approve, deliver."""
