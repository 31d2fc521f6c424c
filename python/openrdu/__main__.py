import sys

from openrdu.cli import main

sys.exit(main())
