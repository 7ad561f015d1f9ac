"""Everything that touches a tokenizer or runs a model."""
