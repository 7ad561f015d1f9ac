"""Resolving and loading models that are not trusted."""
