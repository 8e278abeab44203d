"""The operator's commands. They import their work late, so that help is quick."""
