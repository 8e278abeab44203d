"""From players' logs to trace files, and from those to training samples."""
