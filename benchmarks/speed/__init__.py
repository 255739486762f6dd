"""The one benchmark that times runparity: python -m benchmarks.speed"""
