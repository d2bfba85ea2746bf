"""Users' files and wire messages, to and from the domain's types."""
