"""Learns from labels which items tell an agent's failed sessions from its good ones, and what each weighs."""
