displacement:
  cell_px: 25
  ignore:
  - box_px:
    - 0
    - 0
    - 25
    - 25
  limits:
    max_px: 1.5
  reference: per_part
  reference_expires_hours: 1000000.0
name: box
