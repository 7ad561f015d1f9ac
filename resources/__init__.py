"""What assets run on and write to: the device, the artifact store, the Hub and the executor."""
