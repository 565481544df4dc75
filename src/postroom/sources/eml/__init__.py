"""Files that hold one message each."""
