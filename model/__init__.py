"""Geometry, features, the network and the predictor: all that training and serving share."""
