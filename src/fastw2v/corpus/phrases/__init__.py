"""Detection and joining of phrases, such as `new_york`."""
