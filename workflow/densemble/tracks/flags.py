"""Why an event could not be reconstructed. The bits add; 0 is a good event."""

# No connected group of enough pixels above the threshold, as in an empty or unreadable window.
NO_CLUSTER = 1
# A cluster with too few pixels above the moment threshold to define a direction.
NO_AXIS = 2
# A track that no photon makes in the model's detector, such as a charged particle's. It keeps its values.
STRAY = 4
# A track so unlike any in training that the network's answer is not a usable number.
NO_ANSWER = 8
