import sys

from vecexplore.cli import main

sys.exit(main())
