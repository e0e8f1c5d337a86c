"""Notices when evidence stops arriving, and keeps the alerts."""
