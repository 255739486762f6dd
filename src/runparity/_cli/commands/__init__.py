"""One module per command, each with a `command`. They import heavy modules late."""
