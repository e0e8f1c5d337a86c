from prometheus_client import Counter, Gauge

events = Counter(
    "bitexact_outbox_events", "Events, by what an attempt made of them", ["destination", "outcome"]
)
deliveries = Gauge(
    "bitexact_outbox_deliveries", "Events that are pending or dead", ["destination", "state"]
)
last_delivery = Gauge(
    "bitexact_outbox_last_delivery_timestamp_seconds", "The newest success", ["destination"]
)
