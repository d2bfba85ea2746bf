"""Which pollution source to tackle in a catchment."""
