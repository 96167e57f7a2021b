"""Other people's draws, predictions, code and scikit-learn fits, as engines."""
