#!/bin/bash
# One shard for each array task. Submit it, and a merge that waits for it:
#
#   job=$(sbatch --parsable sweep.slurm study.toml)
#   sbatch --dependency=afterany:${job%%;*} --wrap 'estilab merge results/study.shard-*.h5 -o results/study.h5 --overwrite'
#
# (On a site with several clusters, sbatch prints "id;cluster".)
# If the merge says that trials are missing, submit both again: each shard resumes.

#SBATCH --array=1-20
#SBATCH --cpus-per-task=8
#SBATCH --time=8:00:00

# The total is written out, so that resubmitting only some of the tasks keeps the same split.
exec estilab run "$1" --shard "$SLURM_ARRAY_TASK_ID/20" --threads "$SLURM_CPUS_PER_TASK" --time-limit 7h50m
