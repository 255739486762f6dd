"""The PyTorch reference, and the data that verdicts rest on."""
