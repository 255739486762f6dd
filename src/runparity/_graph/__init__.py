"""One form of a graph, which can be checked, cut, written out and made a case."""
