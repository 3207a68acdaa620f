"""The logic of the four nodes: admit, retrieve, summarize and prune."""
