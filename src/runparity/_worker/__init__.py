"""Runs toolchains in processes of their own."""
