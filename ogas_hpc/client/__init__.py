"""The solver's side: workers that pull points and stream frames. It imports no torch."""
