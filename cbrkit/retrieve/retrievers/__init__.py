"""The built-in retrievers."""
