"""OTLP/HTTP: from a request's spans to the events that the collector takes like any others."""
