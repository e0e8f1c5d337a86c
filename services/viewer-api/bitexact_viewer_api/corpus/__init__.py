"""The corpus report: what a set of runs recorded, and how healthy its capture was."""
