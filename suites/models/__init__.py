"""Five production model families, block by block and whole.

A private module holds a family's layers, and the public one of the same name its cases.
"""
