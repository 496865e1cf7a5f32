"""From a configuration to jobs, and from what the jobs recorded to what must run again."""
