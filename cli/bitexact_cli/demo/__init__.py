"""What `bitexact demo` records and shows."""
