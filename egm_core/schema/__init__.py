"""What users send and get, the errors that they may meet, and the limits."""
