"""The quality engineer's work away from the line: calibrate, export, judge again, study the gauge."""
