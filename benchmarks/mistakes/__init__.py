"""The mistake drill: what a station publishes while people, clocks and probes get things wrong."""
