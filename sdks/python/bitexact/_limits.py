"""The sizes that a collector accepts, which the SDK therefore never exceeds."""

MIB = 1024 * 1024

MAX_FIELD_BYTES = 16 * MIB
MAX_LINE_BYTES = 40 * MIB
MAX_HEADER_BYTES = 64 * 1024
MAX_FIELDS = 256
MAX_NAME_BYTES = 256
MAX_DEPTH = 200

# What one request to the collector aims for. A larger event travels alone.
REQUEST_BYTES = MIB
