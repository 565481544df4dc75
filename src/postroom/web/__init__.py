"""The local page on which the owner reviews and undoes."""
