import json

from websockets.exceptions import ConnectionClosed


def frame(socket):
    return json.loads(socket.recv(20))


def rest(socket):
    """The frames still to come, and the close code."""
    frames = []
    try:
        while True:
            frames.append(frame(socket))
    except ConnectionClosed:
        return frames, socket.close_code
