"""Results as pictures and as files."""
