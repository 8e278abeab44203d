"""Turning videos, and the maps of outside detectors, into content cubes."""
