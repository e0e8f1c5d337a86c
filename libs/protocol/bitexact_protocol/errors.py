"""What the protocol raises. Messages name the cause and never quote recorded content."""


class FormatError(ValueError):
    """Bytes or text that the format does not allow."""

    def __init__(self, message: str, **detail: object) -> None:
        super().__init__(message)
        # For the erasable part of a gap only: it may derive from content.
        self.detail = detail


class OversizeError(FormatError):
    """Something is larger than its stated limit."""


class ProofError(FormatError):
    """A Merkle proof does not lead to its root."""


class UnknownSignerError(FormatError):
    """None of a note's signatures is by a key that the reader knows."""


class BadSignatureError(FormatError):
    """A signature names a known key, and that key did not make it."""
