"""What compilers fuse, fold and lay out anew, and the near misses that they must leave alone."""
