"""The user's raw inputs: reading them, and feeding them to a converted model."""
