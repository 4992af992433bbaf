"""Summaries of an entity's earlier events, and where those events are kept."""
