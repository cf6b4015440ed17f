import sys
from pathlib import Path

from substrates_rl.cli.main import main

# `python -m` puts the current folder first, where a user's encoders.py would shadow ours.
if not sys.flags.safe_path and Path(sys.path[0]) != Path(__file__).parent.parent:
    sys.path.append(sys.path.pop(0))

sys.exit(main())
