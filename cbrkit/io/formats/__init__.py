"""The built-in readers and importers."""
