"""All that follows from the log: the name tables, the resolver, history and replay."""
