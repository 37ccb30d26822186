"""The built-in adapters and the pipeline that applies them."""
