"""Model calls. `providers`, `usage` and `credentials` are pure, for any proxy to share."""
