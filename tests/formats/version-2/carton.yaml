# Version 2, saved on the page by eve at 2027-01-09T01:59:07.384Z
displacement:
  lens: lens.yaml
  limits:
    max_px: 5
  reference: incremental
  zones:
  - box_px:
    - 0
    - 0
    - 150
    - 50
    name: seam
name: carton
roughness:
  collect: true
