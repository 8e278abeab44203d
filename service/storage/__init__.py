"""What outlives a restart: audience sums, cubes and deployed models."""
