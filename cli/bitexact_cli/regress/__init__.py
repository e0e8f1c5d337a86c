"""Replays many runs, against their records or a live model, and reports on them together."""
