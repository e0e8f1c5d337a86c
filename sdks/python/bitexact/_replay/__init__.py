"""The agent's side of a replay. Nothing here is imported while an agent only records."""
