"""Tells other systems what happens to the evidence, by signed events."""
