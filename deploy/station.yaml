# After a change: sudo speckleqc check /etc/speckleqc/station.yaml && sudo systemctl reload speckleqc
station: line-1
data_dir: /var/lib/speckleqc
recipe: recipe.yaml

cameras:  # delete one that is not fitted, with its section of the recipe
  speckle:
    type: spinnaker
    # serial: "01234567"  # needed if several are attached
    exposure_us: 5000
    gain_db: 0
  microscope:
    type: uvc
    path: /dev/v4l/by-id/usb-MICROSCOPE-video-index0  # `ls /dev/v4l/by-id` shows the name

trigger: {type: mqtt}  # or {type: interval, seconds: 15}, {type: hardware}, {type: modbus}
mqtt: {host: 127.0.0.1, port: 1883}
web: {port: 8080}  # for this PC alone; for a tablet, add host: 0.0.0.0 and https_port: 8443
