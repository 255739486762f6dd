"""Calibration of the judge on deep models: python -m benchmarks.deep"""
