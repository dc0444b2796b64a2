"""The console for support staff."""
