displacement:
  limits:
    max_px: 5
name: carton
roughness:
  limits:
    max_ra_um: 6.3
  model: /work/wt-figures/models/roughness-simulated
