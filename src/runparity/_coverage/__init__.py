"""Which cases exercise the operators of a model, and how they fared."""
