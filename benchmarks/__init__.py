"""Each speed target, measured beside its peer in the same run."""
