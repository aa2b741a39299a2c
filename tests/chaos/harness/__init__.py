"""Runs workers under faults, and checks their history. See ../README.md."""
