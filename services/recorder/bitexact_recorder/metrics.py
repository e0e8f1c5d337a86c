"""The recorder's metrics. None is labelled by run."""

from prometheus_client import Counter, Gauge, Histogram

active = Gauge("bitexact_recorder_active", "1 while this recorder is the writer, 0 on standby")
batches = Counter("bitexact_recorder_batches", "Batches, by what became of them", ["outcome"])
events = Counter("bitexact_recorder_events", "Events committed")
duplicates = Counter("bitexact_recorder_duplicates", "Events dropped because they were resent")
log_size = Gauge("bitexact_recorder_log_size", "Leaves in the transparency log")
transaction_seconds = Histogram("bitexact_recorder_transaction_seconds", "Time per transaction")
