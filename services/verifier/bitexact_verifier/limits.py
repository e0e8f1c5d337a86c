"""What the verifier refuses to read, and how much it lists. docs/limits.md explains them."""

from bitexact_protocol.limits import MAX_EVENT_BYTES, MIB

MAX_FILES = 250_000
MAX_DIRECTORY_BYTES = 64 * MIB
# Deflate's fastest level, which our writer uses, stays below this ratio on any input.
PACK_RATIO = 256
PACK_ALLOWANCE_BYTES = 1024 * MIB
# Only a chain holds users' values, which may really be 16 MiB of one letter.
SIDE_FILE_RATIO = 100
SIDE_FILE_ALLOWANCE_BYTES = 64 * MIB
# The largest event, from a writer that escapes every character outside ASCII.
MAX_LINE_BYTES = 128 * MIB
MAX_LINE_TEXT_CHARS = MAX_EVENT_BYTES + 1 * MIB
MAX_LINE_STRINGS = 100_000
MAX_LISTING_VALUE_CHARS = 1 * MIB
MAX_LISTING_MEMBERS = 1_000
MAX_CHAIN_NAME_CHARS = 1_024
MAX_HOST_KEYS = 100_000
MAX_SUCCESSORS = 1_000
MAX_BATCH_NOTES = 10_000_000
MAX_FORK_LINKS = 250_000
MAX_UNOPENED_NAMES = 100_000

LISTED_FAILURES_PER_CHECK = 100
LISTED_ITEMS = 1_000
LISTED_TEXT_CHARS = 400
