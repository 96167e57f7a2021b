"""Read tables, and bind a model to one to give the `Problem` that the engines solve."""
