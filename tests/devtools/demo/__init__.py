"""`tests/dev demo` stages the cluster that `hrtop --demo` embeds."""
