"""Networks, losses, training, prediction and the combination of members."""
