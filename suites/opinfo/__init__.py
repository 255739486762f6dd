"""PyTorch's own descriptions of its operators, with their sample inputs."""
