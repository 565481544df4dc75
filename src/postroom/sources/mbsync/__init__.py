"""The Maildirs that mbsync keeps, found through its own configuration."""
