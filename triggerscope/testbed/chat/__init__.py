"""Chat fine-tunes, backdoored as public benchmarks do it or harmless. Nothing here is shared with a method."""
