"""The least that labels a capture without csi-edge: csiread, NumPy and LiteRT.

    python startup_peer.py MODEL.tflite CAPTURE.pcap

It takes the receivers' packets as strictly alternating, and checks nothing.
"""

import sys

import csiread
import numpy as np
from ai_edge_litert.interpreter import Interpreter

interpreter = Interpreter(sys.argv[1], num_threads=1)
interpreter.allocate_tensors()
[source], [target, _embedding] = interpreter.get_input_details(), interpreter.get_output_details()
_, receivers, packets, subcarriers = source["shape"]

capture = csiread.Nexmon(sys.argv[2], chip="43455c0", bw=80, if_report=False)
capture.read()
csi = np.resize(capture.csi[:, :subcarriers], (packets, receivers, subcarriers)).swapaxes(0, 1)
x = np.log(np.abs(csi).astype(np.float32) + 1e-6)
x = (x - x.mean(1, keepdims=True)) / (x.std(1, keepdims=True) + 1e-6)

interpreter.set_tensor(source["index"], x[None])
interpreter.invoke()
print(interpreter.get_tensor(target["index"]).argmax())
