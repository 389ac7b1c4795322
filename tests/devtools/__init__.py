"""The development programs behind tests/dev. docs/contributing.md describes them."""
