"""Inference about the hyperparameters: the search for modes, and the posterior around them."""
