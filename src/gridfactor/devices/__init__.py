"""Where the factors are held and worked on: the host's cores, or a GPU."""
