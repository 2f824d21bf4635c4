from broaden.cli import main

raise SystemExit(main())
