"""The routes, their schemas, and who may call them."""
