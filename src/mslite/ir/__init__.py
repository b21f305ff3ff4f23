"""The graph, its operators and its file format. Internal: every other package builds on it."""
