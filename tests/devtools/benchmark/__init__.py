"""`tests/dev benchmark` times hrtop and other programs on a generated fleet of releases."""
