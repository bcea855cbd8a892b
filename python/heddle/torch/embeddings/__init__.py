"""Embedding tables that train themselves in the backward pass, on one device or on many ranks."""
