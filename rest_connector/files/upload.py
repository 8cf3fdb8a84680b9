"""Uploads one object. objects.py runs this file as a process of its own.

pyarrow can't abort an output stream: closing it, or dropping it, publishes what was written so
far. Only a process that ends without cleaning up leaves the old object as it was.
"""

import os
import pickle
import sys

if __name__ == "__main__":
    try:
        # A notebook or a cluster may have added the folder of pyarrow while it ran.
        sys.path[:] = pickle.load(sys.stdin.buffer)
        system, path, size = pickle.load(sys.stdin.buffer)
        stream = system.open_output_stream(path, compression=None)
        while size:
            if not (piece := sys.stdin.buffer.read(min(size, 1 << 20))):
                raise EOFError("the content ended early")
            size -= stream.write(piece)
        stream.close()
        os._exit(0)
    except Exception as error:
        print(error, flush=True)
    finally:
        os._exit(1)
