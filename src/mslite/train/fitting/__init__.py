"""`Model`: the loop that trains, evaluates and predicts."""
