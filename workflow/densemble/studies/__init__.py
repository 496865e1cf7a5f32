"""One module per value of the `study` key: its settings, and the jobs that follow from them."""
