"""`tests/dev screenshots` takes pictures of the demo."""
