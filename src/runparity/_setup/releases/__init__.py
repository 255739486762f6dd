"""Other releases of a toolchain, installed side by side."""
