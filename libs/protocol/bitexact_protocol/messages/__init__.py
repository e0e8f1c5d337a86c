"""What services say to each other. None of it is evidence, and the format does not fix it."""
