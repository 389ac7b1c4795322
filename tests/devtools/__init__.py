"""The development programs behind tests/dev. docs/development.md describes them."""
