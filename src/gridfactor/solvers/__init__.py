"""Update rules: given one factor, improve the other."""
