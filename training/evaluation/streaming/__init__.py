"""A tiled stream, simulated."""
