from thriftseg.errors import plain_errors
from thriftseg.pipeline.plan import main

if __name__ == "__main__":
    with plain_errors():
        main()
