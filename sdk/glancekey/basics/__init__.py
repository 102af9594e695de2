"""What every other folder uses: array types, whole-file writes, and typed text."""
