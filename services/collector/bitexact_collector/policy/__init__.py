"""The capture policy: what of each field is kept, decided before anything is spooled."""
