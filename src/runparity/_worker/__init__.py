"""Code that runs beside a toolchain. It imports only the standard library and, late, torch."""
