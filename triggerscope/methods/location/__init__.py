"""Where a backdoor lives: steering along the trigger's direction."""
