"""Takes pictures of a terminal program."""
