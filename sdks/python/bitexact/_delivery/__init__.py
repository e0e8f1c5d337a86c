"""From a recorded event to a collector's confirmation."""
