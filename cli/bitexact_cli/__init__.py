"""The `bitexact` command, and the wiring that runs the services."""
