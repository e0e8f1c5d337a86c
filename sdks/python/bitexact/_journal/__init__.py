"""The journal: events on disk from the moment they are recorded until a collector has them."""
