class SetupError(Exception):
    """A setting, file or port keeps a service from starting. The message says what to change."""
