# Starting values. Set the limits from your product's specification.
name: product
displacement:
  reference: standing  # or per_part
  limits: {max_px: 2.0}
roughness:
  # model: my-model  # a bundle trained on your parts, with this microscope, zoom and lighting
  limits: {max_ra_um: 6.3}
