"""The method on a user's own labelled data and density, or on a worked example."""
