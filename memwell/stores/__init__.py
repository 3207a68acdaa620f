"""What outlives a thread: the LangGraph store, the record ledger and the search index."""
