"""Finding what a replay cannot capture in Python source, which is parsed and never run."""
