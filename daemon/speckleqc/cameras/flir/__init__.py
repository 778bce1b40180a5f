"""The FLIR camera, through the Spinnaker SDK."""
