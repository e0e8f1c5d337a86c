"""The player's side of a replay: it holds a verified record, and answers an agent from it."""
