"""The built-in measures, one module per family."""
