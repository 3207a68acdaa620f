"""The ways into a LangGraph agent. All of them run one pipeline."""
