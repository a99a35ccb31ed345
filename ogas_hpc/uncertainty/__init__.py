"""How wrong a prediction may be: spread, scatter, and bands that have been checked."""
