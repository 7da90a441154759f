from rngtrace.entry import main

raise SystemExit(main())
