"""Turns `Dequantize -> layer -> Quantize` into integer operators, and the rest into floats.

A quantizer puts the pairs into the graph as it is after "fuse linear", and runs the passes again.
Any placement is correct. These are the ones that run in integers, where DQ is a `Dequantize` of
int8 or uint8 by one constant float32 scale, Q is such a `Quantize`, and W is a `Dequantize` of
8-bit constant weights by one scale or one for each filter (a `Quantize` of constants is folded):

| Graph | Runs as |
|---|---|
| Q(Conv or MatMul(DQ, W, float bias, DQ or no residual)), with a clip | one integer kernel |
| the same with an activation, a float residual, or no Q | integer sums, with a float ending |
| MatMul(`RoundRows`(x), W), with any ending | the same, and rows are quantized on the fly |
| Q(DQ + DQ), Q(DQ - DQ), Q(DQ * DQ), each with a clip or none | integers, broadcasting too |
| Q(any pointwise functions of one DQ and scalars) | a table of 256 results |
| Q(a mean or a sum of DQ), Q(AveragePool(DQ)), Q(Concat(DQ...)) | integers |
| MaxPool, Reshape, Transpose, Slice or Gather of DQ | on bytes: they keep their input's grid |

What the kernels want:

- Activations of either type; uint8 saves x86 a copy. Give a Concat's inputs its result's grid.
- int8 weights with a zero point of 0, and a matrix of two axes. All weights give exact sums. But
  x86 without VNNI adds products in 16 bits for as long as the weights prove that safe, so there
  smaller integers are faster: within +-63, by about a fifth. No pair needs a bound.
- A bias within 2**30 steps of `input scale * weight scale`, so raise the scale of a dead channel.
  A larger one gets the float ending.
- For the same bits on every machine, no float ending: put a pair between a product and its
  activation, which then becomes a table.
"""
