"""The exact search for n."""
