"""What the rules need besides Snakemake: the configuration, a job's way to its stage, and the site."""
