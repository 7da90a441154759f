from rngtrace.cli.entry import main

raise SystemExit(main())
