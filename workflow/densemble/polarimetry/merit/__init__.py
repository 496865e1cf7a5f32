"""The figure of merit: from predictions on simulated pools to the table that compares methods."""
