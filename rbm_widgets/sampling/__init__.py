"""Markov chains over a network's states."""
