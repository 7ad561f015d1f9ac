"""The published study: how well a linear probe tells a panel's classes apart, in each model."""
