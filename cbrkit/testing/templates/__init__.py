"""A small working plugin of each kind. `cbrkit new-plugin` copies one and renames it."""
