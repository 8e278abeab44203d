"""A tiled 360° player, steered by Foreview. Run it with `python -m examples`."""
