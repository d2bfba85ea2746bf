"""Lab results: pairing them with frames, and their residuals."""
