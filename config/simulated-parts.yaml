# The demo's recipe: each part is compared with its own image from before a process step.
name: simulated-parts
displacement:
  reference: per_part
  mm_per_px: 0.0367
  limits: {max_px: 2.0}
roughness:
  limits: {max_ra_um: 6.3}
