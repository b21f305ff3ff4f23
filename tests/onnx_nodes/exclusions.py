"""The node tests that mslite does not pass. After a change, run `make onnx-coverage`."""

import re

# A pattern for the whole name, and the reason. Every test that it matches must fail.
EXCLUSIONS = {
    r"test_image_decoder_.*": "`ImageDecoder` is not supported: the runtime has no image codecs.",
    r"test_bernoulli.*": (
        "They expect the draws of NumPy's generator. The specification leaves the generator open."
    ),
    r"test_training_dropout(_default)?(_mask)?": (
        "`Dropout` in training mode is supported only with a ratio of zero. These also expect the "
        "draws of NumPy's generator."
    ),
    r"test_logsoftmax_small_log_probability_float(32|64)_.*_expanded(_ver18)?": (
        "These expansions take the logarithm of a sum that rounds to 1, which gives 0 where a tiny "
        "number is expected. `LogSoftmax` itself and its newest expansion pass."
    ),
    r"test_affine_grid_(2d|2d_align_corners|3d_align_corners)_expanded": (
        "A rank in these expansions depends on run-time data, and ranks are static. `AffineGrid` "
        "itself passes."
    ),
    r"test_dequantizepacked_empty": (
        "`DequantizePacked` takes only the formats whose blocks hold 32 elements, and this is "
        "`gguf:q2_k`."
    ),
    r"test_dft_inverse(_opset19)?": (
        "Where the exact result is 0, the expected one holds a rounding error of 1.9e-7, which is "
        "above the test's own tolerance."
    ),
    r"test_attention_4d_causal_fp16_expanded": (
        "float16 is computed as float32, and 2 of 192 results differ by two float16 steps from the "
        "expected ones."
    ),
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "Its divisor counts the cells that `ceil_mode` adds beyond the declared padding. mslite "
        "counts only the input and the declared padding."
    ),
}
# These have no seed, so their ten draws now and then match by luck.
MAY_PASS_BY_CHANCE = {
    "test_bernoulli",
    "test_bernoulli_expanded",
    "test_bernoulli_double",
    "test_bernoulli_double_expanded",
}


def excluded(names):
    """For each pattern, the names that it matches."""
    return {
        pattern: sorted(name for name in names if re.fullmatch(pattern, name))
        for pattern in EXCLUSIONS
    }
