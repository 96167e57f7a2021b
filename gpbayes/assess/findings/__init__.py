"""One file for each thing that can be wrong with a model."""
