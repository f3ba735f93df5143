"""What can be done with a fit: its residuals, predictions from it, and aligning it to another."""
