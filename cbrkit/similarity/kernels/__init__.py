"""The building blocks of the built-in measures: scales, term counts, item measures and compiled kernels."""
