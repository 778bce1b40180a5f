# A station that runs anywhere: a simulated wet cardboard, inspected every 15 s against its first frame.
# docs/configuration.md lists every key. Paths are relative to this file.
station: line-1
data_dir: data
recipe: wet-cardboard.yaml
cameras:
  speckle: {type: simulated}
trigger: {type: interval, seconds: 15}
mqtt: {host: 127.0.0.1, port: 1883}
web: {port: 8080}
