"""The whole product on embedded parts, playing a simulated river."""
