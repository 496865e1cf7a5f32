# One machine: every core, and one GPU for each job that can use one.
cores: all
keep-going: true
# A result is written whole or not at all, and its job's record says whether it is current.
ignore-incomplete: true
scheduler: greedy
