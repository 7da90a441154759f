import sys

from rngtrace.cli import main

sys.exit(main())
