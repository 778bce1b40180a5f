"""The report of a lot or a period, for the command line and the page alike."""
