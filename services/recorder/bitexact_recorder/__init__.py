"""The recorder: the only writer of evidence."""
