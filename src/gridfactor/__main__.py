"""`python -m gridfactor`."""

from gridfactor.cli.main import main

main()
