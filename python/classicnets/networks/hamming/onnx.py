"""Why there is no ONNX graph of a Hamming network."""

REFUSAL = (
    "A Hamming network cannot be exported: it reads strings and packed bits, and ONNX has "
    "no operator that counts bits."
)
