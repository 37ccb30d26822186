"""Index structures and bounds for set-valued attributes."""
