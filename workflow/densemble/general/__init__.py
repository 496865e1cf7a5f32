"""The general study: the method on any labelled data and any parametric density."""
