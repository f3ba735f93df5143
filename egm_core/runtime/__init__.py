"""What a fit needs of the machine: threads, the clock, cancellation and a journal."""
