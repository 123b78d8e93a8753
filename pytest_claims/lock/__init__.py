"""The record of a run: its format, the gate that compares two, and when it goes stale."""
