"""The zero-code model proxy. It is a writer like any SDK: it journals, and ships to a collector."""
