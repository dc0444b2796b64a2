"""The truth: events, aggregates, naming rules, the log and the one write path."""
