"""From measurements and limits to a verdict."""
