"""What all sources on disk share: reading files, telling their kind, serving folders."""
