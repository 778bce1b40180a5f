import os

from support.fake_cameras import FakeFlir

NOT_INITIALIZED, IN_USE, INVALID_HANDLE, INVALID_PARAMETER, IO, TIMEOUT = (
    -1002,
    -1004,
    -1006,
    -1009,
    -1010,
    -1011,
)
OUT_OF_RANGE, ACCESS = -2002, -2006

device = FakeFlir(os.environ["FAKE_SPINNAKER"])


class SpinnakerException(Exception):
    def __init__(self, errorcode, message):
        super().__init__(f"Spinnaker: {message} [{errorcode}]")
        self.errorcode, self.message = errorcode, message


def require(condition, errorcode, rule):
    """A broken rule is also written down, so that a driver cannot hide it by catching the exception."""
    if not condition:
        device.record("violations", rule)
        raise SpinnakerException(errorcode, rule)
