"""Runs a program on plain ONNX Runtime, with some of its models set up by hand.

    python -m benchmarks.by_hand SET_UPS PROGRAM [ARGUMENT...]

SET_UPS is JSON. For a model's path it gives the file to load instead, and OpenVINO's options or
null for the CPU provider. Nothing is guarded, checked or cached.
"""

import json
import runpy
import sys

import onnxruntime

from benchmarks import contenders


def main() -> None:
    set_ups, create = json.loads(sys.argv[1]), onnxruntime.InferenceSession.__init__

    def create_by_hand(session, model, sess_options=None, providers=None):
        file, options = set_ups.get(str(model), (model, None))
        if options is not None:
            sess_options, providers = sess_options or onnxruntime.SessionOptions(), None
            contenders.add_plugin(sess_options, {}, options)
        create(session, file, sess_options, providers)

    onnxruntime.InferenceSession.__init__ = create_by_hand
    sys.argv = sys.argv[2:]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
