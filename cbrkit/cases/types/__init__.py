"""The attribute type interface and the built-in types."""
