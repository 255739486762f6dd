"""PyTorch's core operators and the composites that models use, as rows of data."""
