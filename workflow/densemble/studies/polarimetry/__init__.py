"""The study of the paper: from tracks to the table of figures of merit, and to a model."""
