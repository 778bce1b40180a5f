"""A Sparkplug B 3.0 edge node with no devices."""
