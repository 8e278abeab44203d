"""Traces, training, export and evaluation."""
