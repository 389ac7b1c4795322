"""`tests/dev distance` times hrtop and helm through a slow link."""
