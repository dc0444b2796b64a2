"""Keys: what they say, how they are made, and what they may reach."""
