"""Model calls. `observation` and `forwarding` are for any proxy to share."""
