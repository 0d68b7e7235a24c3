"""What is timed. Each function runs in a fresh process."""
