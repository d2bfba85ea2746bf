"""The program beside the probe: it reads frames, spools them, and sends them until the service has them."""
