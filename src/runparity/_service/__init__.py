"""Code that runs beside a toolchain, under a Python that may lack runparity's dependencies."""
