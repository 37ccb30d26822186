"""The expression language of rules, constraints, filters and derived attributes."""
