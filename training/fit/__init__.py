"""The training loop, its checkpoints, and export."""
