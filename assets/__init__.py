"""Thin assets: each one asks the library to bring a stage up to date, and shows what came of it."""
