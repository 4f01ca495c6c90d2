"""`python -m gabora` is the `gabora` command."""

from gabora.cli import main

main()
