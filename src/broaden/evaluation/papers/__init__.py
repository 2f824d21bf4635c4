"""The experiments of the two papers that broaden starts from, rerun on the real data."""
