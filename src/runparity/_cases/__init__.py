"""Finding, building, flattening and exporting cases."""
