"""Puts the services together: all in one process, or each in its own."""
