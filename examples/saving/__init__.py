"""What the example's way of streaming saves, in real bytes. Run `python -m examples.saving`."""
