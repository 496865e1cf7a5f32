# How to drive SLURM. Partition, account and GPU model are under `cluster` in config.yaml.
executor: slurm
jobs: 100
local-cores: 2
retries: 2
keep-going: true
latency-wait: 60
# Each job's own record says whether it ran to its end, also where its driver did not.
ignore-incomplete: true
scheduler: greedy
# sacct waits for ever for a cancelled job, and for every job where there is no accounting.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
slurm-requeue: true
# With --wrap, a $ in a path would be expanded.
slurm-pass-command-as-script: true
