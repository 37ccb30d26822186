"""Learning of measures, weights, k and the reuser from the cases. `tuner` writes the results into a config."""
