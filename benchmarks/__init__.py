"""Our speed beside the baselines'. See docs/performance.md."""
