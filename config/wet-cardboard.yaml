# One surface watched over time. It drifts and decorrelates until it breaks the limit.
name: wet-cardboard
displacement:
  reference: standing
  first_frame_is_reference: true
  mm_per_px: 0.0367
  limits: {max_px: 2.0}
