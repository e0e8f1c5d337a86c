"""The collector: turns events into signed batches, and keeps them until they are recorded."""
