"""The predictors that the model must beat. Each makes a `Forecast` from a `Case`."""
