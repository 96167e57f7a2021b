"""The model as frozen records: kernels, priors, expressions and model files."""
