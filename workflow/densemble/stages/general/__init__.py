"""Entry modules of the general study."""
