"""What answers in an ONNX or LiteRT export. It is copied there, and needs no Keras."""
