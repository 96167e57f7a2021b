"""The public verbs, and the results that they return. `gpbayes` exports them lazily."""
