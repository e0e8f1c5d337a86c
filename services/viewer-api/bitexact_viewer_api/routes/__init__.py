"""The routes under `/api`, by subject. Each states the lowest role that may call it."""
