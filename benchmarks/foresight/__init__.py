"""How well `runparity coverage` foretells the catalogue's defects from a graph."""
