"""Many folds: the plan, jobs, launchers, studies and output folders."""
