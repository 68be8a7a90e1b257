"""The gate: diagnoses and backtests drafts, and publishes rubrics."""
