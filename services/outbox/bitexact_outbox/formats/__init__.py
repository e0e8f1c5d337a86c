"""Each kind of receiver's requests, and its rules for reading the answers."""

from bitexact_outbox.destination import DATADOG, SPLUNK, WEBHOOKS, Destination
from bitexact_outbox.formats.channel import Channel
from bitexact_outbox.formats.datadog import Datadog
from bitexact_outbox.formats.splunk import Splunk
from bitexact_outbox.formats.webhooks import Webhooks

_CHANNELS: dict[str, type[Channel]] = {WEBHOOKS: Webhooks, SPLUNK: Splunk, DATADOG: Datadog}


def open_channel(destination: Destination) -> Channel:
    return _CHANNELS[destination.format](destination)
