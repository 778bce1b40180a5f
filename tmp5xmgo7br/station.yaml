cameras:
  microscope:
    path: microscope
    type: replay
  speckle:
    path: speckle
    type: replay
mqtt:
  port: 45639
recipe: recipe.yaml
sparkplug:
  group: plant
station: line-1
