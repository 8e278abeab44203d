"""What outlives a restart, in one SQL database: audience sums, cubes and deployed models."""
