# How to drive SLURM. Partition, account and GPU model are under `cluster` in config.yaml.
executor: slurm
jobs: 100
local-cores: 2
retries: 2
keep-going: true
latency-wait: 60
# A result is written whole or not at all, and its job's record says whether it is current.
ignore-incomplete: true
scheduler: greedy
# sacct waits for ever for a cancelled job, and for every job where there is no accounting.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
slurm-requeue: true
