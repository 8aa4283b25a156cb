"""Handles, the eager tape, and its graph."""

from .handle import Handle
from .reverse_tape import ReverseTape

__all__ = ["Handle", "ReverseTape"]
