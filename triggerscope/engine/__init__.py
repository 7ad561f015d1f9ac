"""Running a model: framing, the forward pass, generation and the device."""
