"""Other ways to serve the same model, features and Redis, to be measured beside Foreview."""
