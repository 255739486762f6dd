"""The catalogue of known defects, and a run's failures by their causes."""
