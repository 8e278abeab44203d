"""From the network's mixture to each tile's probability, and to a quality plan."""
