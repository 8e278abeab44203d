"""From a parsed post to its reply, a batch at a time."""
