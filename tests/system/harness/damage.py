"""Harm done to files in place."""


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def flip(path, offset):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1]))
    return path
