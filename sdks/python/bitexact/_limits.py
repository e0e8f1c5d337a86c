"""The sizes that a collector accepts, which the SDK therefore never exceeds."""

MIB = 1024 * 1024

MAX_FIELD_BYTES = 16 * MIB
MAX_LINE_BYTES = 40 * MIB
MAX_HEADER_BYTES = 64 * 1024
MAX_LABEL_BYTES = 256
MAX_DEPTH = 200

# Output flags are the only fields that a user names. These two keep a header within its limit.
MAX_OUTPUT_FLAGS = 200
MAX_FLAG_NAME_BYTES = 100

# What one request to the collector aims for. A larger event travels alone.
REQUEST_BYTES = MIB
