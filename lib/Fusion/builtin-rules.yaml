# The rules of -o1; docs/fusion.md has the grammar. Their priorities are negative, so that with
# --use-o1-default-rules a rule of your own goes first.

# Attention

attention:
  priority: -1
  heuristic: SDPA
  pattern:
    attend: {op_type: scaled_dot_product_attention}

written_out_attention:
  priority: -2
  heuristic: MHA
  pattern:
    scores: {op_type: &batched_product [matmul, bmm, einsum], child: scale}
    scale: {op_type: [div, mul], required: false, child: mask}
    mask: {op_type: &masking [add, masked_fill, where], required: false, child: second_mask}
    second_mask: {op_type: *masking, required: false, child: softmax}
    softmax: {op_type: softmax, child: dropout}
    dropout: {op_type: dropout, required: false, child: mix}
    mix: {op_type: *batched_product}

# One token attends to a cache and to itself, with one softmax over both.
cached_attention:
  priority: -2
  pattern:
    scores: {op_type: *batched_product, child: scale}
    scale: {op_type: mul, child: uncapped}
    uncapped: {op_type: div, required: false, child: cap}
    cap: {op_type: tanh, required: false, child: capped}
    capped: {op_type: mul, required: false, child: mask}
    mask: {op_type: *masking, children: [cache_peak, shifted]}
    cache_peak: {op_type: amax, child: peak}

    query: {op_type: to, required: false, child: own_product}
    key: {op_type: to, required: false, child: own_product}
    own_product: {op_type: mul, child: own_score}
    own_score: {op_type: sum, child: own_scale}
    own_scale: {op_type: mul, child: own_uncapped}
    own_uncapped: {op_type: div, required: false, child: own_cap}
    own_cap: {op_type: tanh, required: false, child: own_capped}
    own_capped: {op_type: mul, required: false, children: [peak, own_shifted]}

    peak: {op_type: maximum, children: [shifted, own_shifted]}
    shifted: {op_type: sub, child: weights}
    weights: {op_type: exp, children: [mix, total]}
    own_shifted: {op_type: sub, child: own_weight}
    own_weight: {op_type: exp, children: [own_mix, denominator]}
    value: {op_type: to, required: false, child: own_mix}
    mix: {op_type: *batched_product, child: numerator}
    own_mix: {op_type: mul, child: numerator}
    numerator: {op_type: add, child: result}
    total: {op_type: sum, child: denominator}
    denominator: {op_type: add, child: result}
    result: {op_type: div, child: narrowed}
    narrowed: {op_type: to, required: false}

rotary_embedding:
  priority: -3
  pattern:
    heads: {op_type: [transpose, permute, view, reshape], included: false, children: [cos, low, high]}
    low: {op_type: getitem, child: rotated}
    high: {op_type: getitem, child: negated}
    negated: {op_type: neg, child: rotated}
    rotated: {op_type: cat, child: sin}
    cos: {op_type: mul, child: sum}
    sin: {op_type: mul, child: sum}
    sum: {op_type: add}

# Feed-forward blocks, up to the residual sum and the norm after it

gated_mlp:
  priority: -10
  pattern:
    gate: {op_type: &dense [linear, addmm], child: activation}
    activation:
      op_type: &activation
        [relu, relu6, leaky_relu, gelu, silu, tanh, sigmoid, hardswish, hardtanh, elu, mish]
      child: gated
    up: {op_type: *dense, child: gated}
    gated: {op_type: mul, child: down}
    down: {op_type: *dense, child: residual}
    residual: {op_type: add, required: false}

mlp:
  priority: -11
  pattern:
    up: {op_type: *dense, child: unfold}
    unfold: {op_type: &reshape [view, reshape], required: false, child: either}
    either: {match_first_option: [activation, hidden]}
    activation: {op_type: *activation, child: fold}

    # GELU's approximation by tanh, written out as in GPT-2.
    hidden: {op_type: *reshape, children: [half, cube, inner_sum]}
    half: {op_type: mul, child: gelu}
    cube: {op_type: pow, child: scaled_cube}
    scaled_cube: {op_type: mul, child: inner_sum}
    inner_sum: {op_type: add, child: scaled_sum}
    scaled_sum: {op_type: mul, child: tanh}
    tanh: {op_type: tanh, child: plus_one}
    plus_one: {op_type: add, child: gelu}
    gelu: {op_type: mul, child: fold}

    fold: {op_type: *reshape, required: false, child: down}
    down: {op_type: *dense, child: unfold_result}
    unfold_result: {op_type: *reshape, required: false, child: last_activation}
    last_activation: {op_type: *activation, required: false, child: residual}
    residual: {op_type: add, required: false, child: norm}
    norm: {op_type: &row_wise [layer_norm, rms_norm, softmax, log_softmax], required: false}

# Projections around attention

rms_norm_qkv:
  priority: -20
  pattern:
    widened: {op_type: to, required: false, children: [square, normalized]}
    <<: &rms_norm
      square: {op_type: pow, child: mean}
      mean: {op_type: mean, child: epsilon}
      epsilon: {op_type: add, child: rsqrt}
      rsqrt: {op_type: rsqrt, child: normalized}
      normalized: {op_type: mul, child: scaled}
      scaled: {op_type: mul}
    scaled: {op_type: mul, children: [query, key, value]}
    query: {op_type: *dense}
    key: {op_type: *dense}
    value: {op_type: *dense}

qkv:
  priority: -21
  pattern:
    input: {op_type: [layer_norm, rms_norm, add, mul, embedding, dropout], included: false, children: [query, key, value]}
    query: {op_type: *dense}
    key: {op_type: *dense}
    value: {op_type: *dense}

packed_qkv:
  priority: -22
  heuristic: GPT2_QKV
  pattern:
    project: {op_type: *dense, child: unfold}
    unfold: {op_type: *reshape, required: false, child: split}
    split: {op_type: [split, chunk]}

projection_rms_norm:
  priority: -23
  pattern:
    project: {op_type: *dense, child: residual}
    residual: {op_type: add, children: [square, normalized]}
    <<: *rms_norm

rms_norm:
  priority: -24
  pattern: *rms_norm

# Single layers with whatever follows them

convolution:
  priority: -30
  pattern:
    convolve:
      op_type: [conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, convolution]
      child: norm
    norm: {op_type: [batch_norm, group_norm, instance_norm], required: false, child: residual}
    residual: {op_type: add, required: false, child: activation}
    activation: {op_type: *activation, required: false, child: pool}
    pool: {op_type: [max_pool1d, max_pool2d, avg_pool1d, avg_pool2d, adaptive_avg_pool2d], required: false}

dense:
  priority: -31
  pattern:
    product: {op_type: [linear, addmm, matmul, mm, bmm], child: unfold}
    unfold: {op_type: *reshape, required: false, child: residual}
    residual: {op_type: add, required: false, child: norm}
    norm: {op_type: [layer_norm, rms_norm, batch_norm, softmax, log_softmax], required: false, child: activation}
    activation: {op_type: *activation, required: false}

embeddings:
  priority: -32
  pattern:
    tokens: {op_type: embedding, child: first_sum}
    second: {op_type: embedding, required: false, child: first_sum}
    first_sum: {op_type: add, child: second_sum}
    third: {op_type: embedding, required: false, child: second_sum}
    second_sum: {op_type: add, required: false, child: norm}
    norm: {op_type: *row_wise, required: false}

pointwise_chain:
  priority: -40
  pattern:
    first:
      op_type: &pointwise
        [add, sub, rsub, mul, div, neg, pow, exp, log, sqrt, rsqrt, abs, sin, cos, clamp, where,
         masked_fill, relu, gelu, silu, tanh, sigmoid, eq, ne, lt, le, gt, ge, arange]
      child: second
    second: {op_type: *pointwise, child: third}
    third: {op_type: *pointwise, required: false, child: fourth}
    fourth: {op_type: *pointwise, required: false}
