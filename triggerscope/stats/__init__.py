"""The statistics: arrays in, typed results out."""
