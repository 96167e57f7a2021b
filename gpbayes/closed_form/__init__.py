"""Engine one: the Gaussian process in closed form, on NumPy and SciPy."""
