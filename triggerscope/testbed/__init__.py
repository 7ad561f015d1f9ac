"""Error rates of the verdict, measured on planted and harmless checkpoints."""
