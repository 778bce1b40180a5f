"""The set-up page: live cameras, a draft recipe, trials of it, and saving."""
