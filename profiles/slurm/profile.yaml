# hopdepth run --profile slurm. docs/cluster.md shows what to add for GPUs, accounts and partitions.
executor: slurm
jobs: 50
local-cores: 2
retries: 2 # each with more memory and time, going on from where the last one died
keep-going: true
latency-wait: 60
# On a cluster without accounting, the default `sacct` would never report a failed job.
slurm-status-command: squeue
slurm-no-account: true
slurm-init-seconds-before-status-checks: 10
seconds-between-status-checks: 10
# Every finished job leaves Snakemake a timer that wakes its scheduler once in this span, for the rest of the run.
max-jobs-per-timespan: 100/20s
