"""Splits, audits, sweeps, tuning, reports and the papers' experiments."""
