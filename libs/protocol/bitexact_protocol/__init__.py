"""The evidence format of docs/format.md, and the messages between services. No I/O."""
