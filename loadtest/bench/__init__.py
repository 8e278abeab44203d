"""Benchmarks. Each module is one part of `foreview benchmark`, and gives `measure(rig)`."""
