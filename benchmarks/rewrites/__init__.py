"""The figures of docs/rewrites.md and docs/fuzzing.md."""
