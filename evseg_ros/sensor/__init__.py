"""Driver messages and recordings, decoded into one event dtype and one frame type."""
