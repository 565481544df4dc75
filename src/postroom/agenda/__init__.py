"""iCalendar and vCard: text in, text out, with no I/O."""
