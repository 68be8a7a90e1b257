"""Keeps sessions and event-time windows, and says when a cluster needs a draft."""
