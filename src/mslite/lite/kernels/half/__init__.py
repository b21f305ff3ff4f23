"""Products in float16, for the Arm cores that have such arithmetic."""
