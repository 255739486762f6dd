"""The figures of docs/results.md on rewrites and hunts."""
