"""What an app would do before and after the network, as part of the graph."""
