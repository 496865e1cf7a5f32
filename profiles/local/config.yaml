# One machine: every core, and one GPU for each job that can use one.
cores: all
keep-going: true
# Each job's own record says whether it ran to its end, also where its driver did not.
ignore-incomplete: true
scheduler: greedy
