"""Reads an inner tensor of a classifier, as an embedding, while the model stays accelerated.

python embeddings.py MODEL TENSOR_NAME INPUT.npy
"""

import sys

import numpy as np

import slipstream

model_path, tensor_name, input_path = sys.argv[1:]

interpreter = slipstream.Interpreter(model_path, keep_tensors=[tensor_name])
interpreter.allocate_tensors()
interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.load(input_path))
interpreter.invoke()

print("embedding:", interpreter.get_tensor(interpreter.tensor_index(tensor_name)).ravel().tolist())
for node in interpreter.report()["subgraphs"][0]["nodes"]:
    print(node["index"], node["operator"], node["backend"] or "host")
