"""Who simulates what, how fast training may go, and which jobs must exist."""
