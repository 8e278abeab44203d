"""The paper's experiments: a plan of runs, their training and scoring, and the report."""
