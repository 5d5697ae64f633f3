"""Every operation against its oracle. harness.py says how to add a table."""
