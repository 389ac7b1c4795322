"""One function for each recording. tests/e2e/recordings.rs says what hrtop must make of it."""
