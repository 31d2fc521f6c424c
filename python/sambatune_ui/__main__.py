import sys

from sambatune_ui.cli import main

sys.exit(main())
