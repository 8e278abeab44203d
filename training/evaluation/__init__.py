"""Scoring models and baselines under one protocol."""
