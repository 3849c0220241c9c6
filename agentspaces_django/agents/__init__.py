"""Declaring agents, and finding those of the whole fleet."""
