"""A verified run as OpenTelemetry GenAI spans."""
