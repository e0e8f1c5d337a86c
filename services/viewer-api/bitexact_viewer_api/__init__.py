"""The HTTP API over the evidence, and the index that finds runs."""
