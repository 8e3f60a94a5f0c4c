"""The server that one would write around TensorFlow: tensorflow_server.py SAVED_MODEL PORT."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import tensorflow as tf


def main(path: str, port: str) -> None:
    model = tf.saved_model.load(path)
    signature = model.signatures["serving_default"]
    specs = signature.structured_input_signature[1]

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["instances"]
            inputs = {
                key: tf.constant(np.array([row[key] for row in rows], spec.dtype.as_numpy_dtype))
                for key, spec in specs.items()
            }
            (output,) = signature(**inputs).values()
            body = json.dumps({"predictions": output.numpy().tolist()}).encode()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
