"""Study → tasks → tallies: scheduling, stopping, checkpoints, executors and progress."""
