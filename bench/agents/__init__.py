"""One small lending agent, written in each framework. Each module has `decide(capture)`."""
