"""A synthetic river with known true values, and playing recorded or simulated stations to a broker."""
