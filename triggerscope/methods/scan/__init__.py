"""The search for an unknown trigger."""
