"""What every service needs: the bus, settings, logging, metrics, probes and shutdown."""
