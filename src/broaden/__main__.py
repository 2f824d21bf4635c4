from broaden.cli import run

raise SystemExit(run())
