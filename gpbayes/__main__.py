"""``python -m gpbayes``."""

from gpbayes.cli import main

if __name__ == "__main__":
    main()
