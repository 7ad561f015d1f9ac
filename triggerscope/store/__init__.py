"""Where artifacts are versioned and shared: DVC and the Hub."""
