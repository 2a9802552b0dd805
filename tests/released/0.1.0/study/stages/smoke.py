import sys
from pathlib import Path

from thriftseg.errors import plain_errors
from thriftseg.pipeline.smoke import main

if __name__ == "__main__":
    with plain_errors():
        main(Path(sys.argv[1]))
