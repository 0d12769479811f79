"""The agent: a LangGraph loop of model and tools. `graph` is slow to import, so it is loaded last."""
