"""`mslite demo`: one small model's way from training to a report."""
