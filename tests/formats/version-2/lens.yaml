# Run 'speckleqc calibrate' again after a change of lens, focus or camera region.
format: 1
frame_px: [150, 150]
centre_px: [74.50, 74.50]
k1: 0.0100000
k2: 0.0000000
