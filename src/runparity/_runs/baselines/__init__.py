"""The failures that are known and accepted."""
