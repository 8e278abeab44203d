"""The files that users keep: cubes, traces and models."""
