"""One module per command: parse, call, write."""
