"""Mode `egmm`: follows objects from window to window with the EGMM network."""
