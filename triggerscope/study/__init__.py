"""What a user writes: the study file, its panel, and the conditions that follow from them."""
