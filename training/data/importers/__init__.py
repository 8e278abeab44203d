"""Head logs into trace files. A pose flows one way: source → table → log → timeline."""
