"""One adapter per runtime. Importing an adapter imports neither its toolchain nor torch."""
