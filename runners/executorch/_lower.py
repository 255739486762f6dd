import executorch.exir  # noqa: F401
