"""How an option is declared and checked. Nothing heavy is imported, so that `--help` is quick."""
