"""The agent, which is a LangGraph loop of model calls and tool calls."""
