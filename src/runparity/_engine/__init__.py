"""From a job and a runner to a cell. What is particular to models or sweeps lies above it."""
