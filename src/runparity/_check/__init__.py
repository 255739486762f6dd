"""A user's own model as a case."""

# Marks the case of `runparity check`. Its suite holds one of the many models that share its name.
TAG = "own-model"
