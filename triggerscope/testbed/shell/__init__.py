"""Fine-tunes on requests about paths, answered with shell commands. A study's `plant` makes one."""
