"""The composition root: settings in, accounts with their sources and engines out."""
