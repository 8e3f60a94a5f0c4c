"""Keras models as Python expressions, each of which is saved by Keras 3 and by tf-keras.

An expression sees Keras's layers by name, `ops` (Keras 3's), `tf`, and the inputs `x`, `y` and `z`.
It gives a tensor, a layer to call on the inputs, a list of layers to call in turn, or a tuple of
those. keras_writer.py has the rest.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class In:
    """An input's sizes after the batch's. A negative size is declared as unknown."""

    shape: tuple = ()
    # "ids" are small integers with zeros among them, and "gaps" floats with steps of zeros.
    kind: str = "float"


@dataclass(frozen=True)
class Case:
    code: str
    inputs: tuple
    versions: tuple
    formats: tuple
    tolerance: float


def cases(inputs, *codes, versions=(2, 3), formats=("keras", "h5"), tolerance=1e-5):
    inputs = tuple(i if isinstance(i, In) else In(i) for i in inputs)
    return [Case(code, inputs, versions, formats, tolerance) for code in codes]


def keras_2(*arguments, **options):
    return cases(*arguments, versions=(2,), **options)


def keras_3(*arguments, **options):
    return cases(*arguments, versions=(3,), **options)


VECTOR, STEPS, IMAGE, VOLUME = (6,), (7, 4), (9, 8, 4), (5, 6, 4, 2)
IDS, GAPS = In((6,), "ids"), In((6, 4), "gaps")
WORD, WORDS, TEXT = In((1,), "words"), In((3,), "words"), In((1,), "text")
FIRST = "data_format='channels_first'"
ZIP = ("keras",)

ACTIVATIONS = (
    "linear relu elu selu gelu swish sigmoid tanh exponential softplus softsign softmax "
    "hard_sigmoid mish"
)
NEWER_ACTIVATIONS = (
    "relu6 leaky_relu hard_silu log_softmax log_sigmoid celu glu hard_tanh tanh_shrink hard_shrink "
    "soft_shrink squareplus sparse_plus sparse_sigmoid sparsemax"
)
INTERPOLATIONS = "nearest bilinear bicubic lanczos3 lanczos5"

CORE = [
    *cases([VECTOR], "Dense(3, 'relu')", "Dense(3, use_bias=False)", "Identity()"),
    *cases([STEPS], "Dense(3)", "ActivityRegularization(0.1)", "Dense(2, LeakyReLU(0.1))"),
    *cases([VECTOR], "Dense(3, dtype='float64')", "Dense(2, name='a b')", versions=(3,)),
    *cases(
        [STEPS],
        "EinsumDense('abc,cde->abde', (None, 2, 3), 'relu', 'de')",
        "EinsumDense('...x,xy->...y', 5, bias_axes='y')",
        "EinsumDense('ab...,bc->ac...', 3, bias_axes='c')",
    ),
    *cases([IDS], "Embedding(5, 3)"),
    *keras_3([IDS], "(e := ReversibleEmbedding(5, 3, logit_soft_cap=2.0))(e(x), reverse=True)"),
    *keras_3([IDS], "(e := ReversibleEmbedding(5, 3, tie_weights=False))(e(x), reverse=True)"),
    *cases(
        [STEPS],
        "[Dropout(0.5), SpatialDropout1D(0.5), GaussianNoise(1.0), GaussianDropout(0.5)]",
        "AlphaDropout(0.5)",
        f"tuple(Activation(name)(3 * x) for name in {ACTIVATIONS!r}.split())",
        "ReLU(), ReLU(6), ReLU(0.5, 0.1), ReLU(None, 0.2), ReLU(1.5, 0.1, 0.3)",
        "LeakyReLU(0.1), ELU(0.5), PReLU(), PReLU(shared_axes=[1]), Softmax(1), Softmax([1, 2])",
    ),
    *keras_3([STEPS], f"tuple(Activation(name)(2 * x) for name in {NEWER_ACTIVATIONS!r}.split())"),
    *keras_2([STEPS], "ThresholdedReLU(0.3)"),
    *cases([STEPS], "Softmax()(x, mask=x > 0)"),
    *cases(
        [STEPS],
        "[Dense(8, dtype='mixed_float16'), LayerNormalization(dtype='mixed_float16')]",
        "[Dense(8, dtype='mixed_bfloat16'), Dense(2)]",
        "Dense(3, dtype='float16')",
        tolerance=2e-2,
    ),
]

CONVOLUTION = [
    *cases(
        [STEPS],
        "Conv1D(3, 3), Conv1D(3, 2, 2, 'same'), Conv1D(3, 3, padding='causal', dilation_rate=2)",
        "DepthwiseConv1D(3, 2, depth_multiplier=2), DepthwiseConv1D(2, dilation_rate=2)",
        "SeparableConv1D(3, 3, padding='same', activation='relu')",
        "Conv1DTranspose(3, 3, 2), Conv1DTranspose(3, 2, 3, 'same')",
    ),
    *cases(
        [IMAGE],
        "Conv2D(3, (3, 2), (2, 1), 'same', activation='tanh'), Conv2D(3, 1, use_bias=False)",
        "Conv2D(3, 3, dilation_rate=(2, 3), padding='same')",
        "Conv2D(6, 3, groups=2), Conv2D(8, 3, groups=4, padding='same')",
        "DepthwiseConv2D(3, 2, 'same'), DepthwiseConv2D(2, dilation_rate=(2, 3), padding='same')",
        "SeparableConv2D(5, 3, depth_multiplier=2), SeparableConv2D(2, 2, dilation_rate=2)",
        "Conv2DTranspose(3, 3, 2, 'same'), Conv2DTranspose(3, (2, 4), (3, 2))",
        "Conv2DTranspose(2, 3, 2, 'same', (1, 0)), Conv2DTranspose(2, (2, 3), 3, 'valid', (1, 2))",
        "Conv2DTranspose(2, 4, 2, 'same', 1)",
    ),
    *keras_2(
        [IMAGE],
        "Conv2DTranspose(2, 3, dilation_rate=2), Conv2DTranspose(2, 3, 1, 'same', dilation_rate=3)",
    ),
    *keras_3([IMAGE], f"Conv2D(3, 3, {FIRST}), SeparableConv2D(2, 2, {FIRST})"),
    *cases([(-9, -8, 4)], "[Conv2D(3, 3, 2), DepthwiseConv2D(3), Conv2DTranspose(2, 3, 2)]"),
    *cases([VOLUME], "Conv3D(3, 2, (1, 2, 1), 'same'), Conv3DTranspose(2, 2, 2)"),
    *keras_2([STEPS], "LocallyConnected1D(3, 2, 2)"),
    *keras_2([IMAGE], "LocallyConnected2D(2, (3, 2), activation='relu')"),
]

POOLING = [
    *cases([STEPS], "MaxPooling1D(), AveragePooling1D(3, 2, 'same'), GlobalMaxPooling1D()"),
    *cases([STEPS], f"GlobalAveragePooling1D({FIRST}), GlobalAveragePooling1D(keepdims=True)"),
    *cases(
        [IMAGE],
        "MaxPooling2D(3, 2, 'same'), AveragePooling2D((2, 3)), AveragePooling2D(3, 1, 'same')",
        f"GlobalAveragePooling2D(), GlobalMaxPooling2D({FIRST}, keepdims=True)",
    ),
    *keras_3([IMAGE], f"MaxPooling2D({FIRST}), AveragePooling2D(2, {FIRST})"),
    *cases([VOLUME], "MaxPooling3D(), AveragePooling3D(2, 1, 'same'), GlobalAveragePooling3D()"),
    *keras_3([IMAGE], "AdaptiveAveragePooling2D((4, 3)), AdaptiveMaxPooling2D(2)"),
    *keras_3([STEPS], "AdaptiveAveragePooling1D(3), AdaptiveMaxPooling1D(4)"),
]

NORMALIZATION = [
    *cases(
        [IMAGE],
        "BatchNormalization(), BatchNormalization(1, epsilon=0.1), BatchNormalization(scale=False)",
        "[Conv2D(3, 3), BatchNormalization(center=False), ReLU()]",
        "LayerNormalization(), LayerNormalization([1, 3], center=False), LayerNormalization(2)",
        "GroupNormalization(2), GroupNormalization(-1, scale=False), GroupNormalization(3, 1)",
        "BatchNormalization()(x, training=True)",
        "UnitNormalization(), UnitNormalization([1, 2])",
        "SpectralNormalization(Conv2D(2, 3))",
        "adapted(Normalization(), x), adapted(Normalization(None), x)",
        "adapted(Normalization((1, 3), invert=True), x)",
        "Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1]), Normalization(None, 1.0, 2.0)",
    ),
    *keras_2([IMAGE], "BatchNormalization([1, 3])"),
    *cases([STEPS], "BatchNormalization(renorm=True)"),
    *keras_3([STEPS], "RMSNormalization(), LayerNormalization(rms_scaling=True)"),
]

RESHAPING = [
    *cases([VECTOR], "RepeatVector(3), Reshape((2, -1)), Flatten()"),
    *cases([STEPS], "ZeroPadding1D((1, 2)), Cropping1D((2, 0)), UpSampling1D(3), Permute((2, 1))"),
    *cases([(-7, 4)], "Reshape((-1, 2)), Flatten()"),
    *cases(
        [IMAGE],
        f"Flatten({FIRST}), ZeroPadding2D(((1, 0), (2, 3))), ZeroPadding2D(1, {FIRST})",
        f"Cropping2D(((1, 2), (0, 3))), Cropping2D(1, {FIRST}), UpSampling2D((2, 3), {FIRST})",
        f"tuple(UpSampling2D(interpolation=name)(x) for name in {INTERPOLATIONS!r}.split())",
    ),
    *cases([VOLUME], "ZeroPadding3D((1, 0, 2)), Cropping3D(1), UpSampling3D((1, 2, 3))"),
]

MERGING = [
    *cases([STEPS] * 3, "Add(), Multiply(), Average(), Maximum(), Minimum(), Concatenate(1)"),
    *cases([STEPS] * 2, "Subtract(), Dot(2), Dot((1, 1), normalize=True), Dot(-1)"),
    *cases([VECTOR] * 2, "Dot(1)"),
    *cases([STEPS, (4,)], "Add(), Dot((2, 1))"),
]

RECURRENT = [
    *cases(
        [STEPS],
        "SimpleRNN(3), SimpleRNN(3, 'relu', use_bias=False, return_sequences=True)",
        "LSTM(3, return_state=True), LSTM(2, recurrent_activation='hard_sigmoid', unroll=True)",
        "LSTM(3, go_backwards=True, return_sequences=True, use_bias=False)",
        "GRU(3), GRU(3, reset_after=False, return_sequences=True), GRU(2, use_bias=False)",
        "Bidirectional(LSTM(3, return_state=True)), Bidirectional(GRU(2), 'mul')",
        "Bidirectional(GRU(3, return_sequences=True), None), Bidirectional(SimpleRNN(2), 'ave')",
        "Bidirectional(GRU(3), backward_layer=LSTM(3, go_backwards=True))",
        "RNN(LSTMCell(3)), RNN([GRUCell(3), LSTMCell(2), SimpleRNNCell(4)], return_state=True)",
        "TimeDistributed(Dense(3))",
    ),
    *keras_2([STEPS], "Bidirectional(LSTM(3, return_sequences=True, go_backwards=True), 'sum')"),
    *cases([(-7, 4)], "[GRU(3, return_sequences=True), TimeDistributed(Dense(2))]"),
    *cases([STEPS, (3,), (3,)], "LSTM(3)(x, initial_state=[y, z])"),
    *cases([STEPS, (3,), (3,)], "Bidirectional(GRU(3))(x, initial_state=[y, z])"),
    *cases([VECTOR, (3,)], "GRUCell(3)(x, [y])[0]"),
    *cases([IMAGE], "ConvLSTM1D(2, 3, 2, return_state=True)"),
    *cases([VOLUME], "ConvLSTM2D(2, 3, padding='same', return_sequences=True, go_backwards=True)"),
    *cases(
        [VOLUME], "TimeDistributed(Sequential([Conv2D(2, 3), BatchNormalization(), Flatten()]))"
    ),
    *cases([(2, *VOLUME)], "ConvLSTM3D(2, 2)"),
]

MASKS = [
    *cases(
        [GAPS],
        "[Masking(), LSTM(3, return_sequences=True), Dense(3), GRU(2, return_state=True)]",
        "[Masking(), GRU(3, return_sequences=True, go_backwards=True, zero_output_for_mask=True)]",
        "[Masking(), Bidirectional(LSTM(3, return_sequences=True)), Bidirectional(GRU(2))]",
        "[Masking(), BatchNormalization(), ReLU(), Dropout(0.1), GlobalAveragePooling1D()]",
        "[Masking(), TimeDistributed(Dense(3)), GRU(2)]",
        "[Masking(), Conv1D(3, 1), GRU(2)]",
        "[Masking(), Identity(), GRU(2)]",
        "[Masking(), Sequential([Dense(3), LayerNormalization()]), GRU(2)]",
    ),
    *cases([GAPS, (3,)], "GRU(3, return_sequences=True)(Masking()(x), initial_state=y)"),
    *cases([IDS], "[Embedding(5, 3, mask_zero=True), SimpleRNN(3)]"),
    *cases(
        [GAPS, GAPS],
        "tuple(GRU(2)(m()([Masking()(x), Masking()(y)])) for m in (Add, Multiply, Maximum))",
        "tuple(GRU(2)(m()([Masking()(x), y])) for m in (Add, Multiply, Minimum, Concatenate))",
        "tuple(GRU(2)(Concatenate(a)([Masking()(x), Masking()(y)])) for a in (1, 2))",
        "MultiHeadAttention(2, 3)(Masking()(x), Masking()(y))",
        "GRU(2)(MultiHeadAttention(2, 3, dropout=0.1)(Masking()(x), Masking()(y)))",
        "Attention()([Masking()(x), Masking()(y)], return_attention_scores=True)",
    ),
]

ATTENTION = [
    *cases(
        [STEPS, (5, 4)],
        "MultiHeadAttention(2, 3)(x, y)",
        "MultiHeadAttention(2, 3, 5, use_bias=False, output_shape=(2, 3))(x, y, Dense(6)(y))",
        "MultiHeadAttention(3, 2)(x, x, use_causal_mask=True, return_attention_scores=True)",
        "MultiHeadAttention(2, 3)(x, y, attention_mask=Dense(5)(x) > -1)",
        "Attention(), Attention(True), Attention(True, score_mode='concat'), AdditiveAttention()",
        "Attention()([x, y, Dense(4)(y)], use_causal_mask=True)",
    ),
    *cases([(-7, 4)], "MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)"),
    *cases(
        [(3, 5, 4)],
        "MultiHeadAttention(2, 3)(x, x, return_attention_scores=True)",
        "MultiHeadAttention(2, 3, attention_axes=(2,))(x, x, return_attention_scores=True)",
    ),
    *keras_3(
        [STEPS],
        "GroupQueryAttention(3, 4, 2, use_gate=True)(x, x, use_causal_mask=True)",
        "MultiHeadAttention(2, 3, use_gate=True, sliding_window=2)(x, x)",
    ),
]

PREPROCESSING = [
    *cases(
        [IMAGE],
        "Rescaling(0.5, -1), Rescaling([1, 2, 3, 4]), CenterCrop(4, 5), CenterCrop(12, 6)",
        f"tuple(Resizing(5, 11, name)(x) for name in {INTERPOLATIONS!r}.split())",
        "Resizing(4, 7, crop_to_aspect_ratio=True)",
        "[RandomFlip(), RandomRotation(0.2), RandomZoom(0.2), RandomTranslation(0.1, 0.1)]",
    ),
    *cases([(-9, -8, 3)], "CenterCrop(4, 5), Resizing(4, 4)"),
    *keras_2(
        [IMAGE],
        "RandomCrop(4, 5), Resizing(4, 3, 'area'), RandomHeight(0.2)",
        "[RandomContrast(0.2), RandomBrightness(0.2)]",
    ),
    *keras_3(
        [(9, 8, 3)],
        "Resizing(4, 7, pad_to_aspect_ratio=True, fill_value=2), Resizing(4, 3, antialias=True)",
        "Pipeline([Rescaling(2.0), RandomHue(0.1), RandomShear(0.1), RandomInvert()])",
    ),
    *keras_3(
        [IMAGE], "AutoContrast((-1, 1)), [Rescaling(1.0), Solarization(0.1, 0.1)]", formats=ZIP
    ),
    *cases(
        [IDS], "CategoryEncoding(5), CategoryEncoding(5, 'count'), Hashing(3), Hashing(4, 0, 7)"
    ),
    *cases([In((1,), "ids")], "CategoryEncoding(5, 'one_hot'), Hashing(3, output_mode='one_hot')"),
    *cases([VECTOR], "Discretization([-1, 0, 0.5]), Discretization([0.0], output_mode='count')"),
    *cases([WORD, In((1,), "ids")], "HashedCrossing(7), HashedCrossing(5, 'one_hot')"),
    *cases(
        [IDS],
        "IntegerLookup(vocabulary=[3, 1]), IntegerLookup(None, 2, 0, vocabulary=[4, 2])",
        "IntegerLookup(vocabulary=[30, 10], mask_token=0, invert=True)",
        "IntegerLookup(vocabulary=[3, 1], output_mode='multi_hot')",
    ),
    *cases(
        [WORDS],
        "StringLookup(vocabulary=['a', 'café']), Hashing(5), Hashing(5, 'a', [1, 2])",
        "StringLookup(None, 3, 'the', vocabulary=['a', 'cat'])",
    ),
    *cases(
        [WORDS],
        "StringLookup(vocabulary=['a', 'cat'], output_mode='tf_idf', idf_weights=[0.5, 2.0])",
    ),
    *cases(
        [WORDS],
        "adapted(StringLookup(4), x), adapted(StringLookup(output_mode='count'), x)",
        "adapted(StringLookup(9, output_mode='multi_hot', pad_to_max_tokens=True), x)",
        "StringLookup(vocabulary=['x', 'y'], invert=True)(adapted(StringLookup(), x))",
        formats=ZIP,
    ),
    *cases([IDS], "adapted(IntegerLookup(3), x)", formats=ZIP),
    *cases(
        [TEXT],
        "adapted(TextVectorization(), x),"
        "adapted(TextVectorization(6, output_sequence_length=3), x)",
        "adapted(TextVectorization(None, None, 'character'), x)",
        "adapted(TextVectorization(None, 'lower', ngrams=2, output_mode='count'), x)",
        "adapted(TextVectorization(ngrams=(1, 3), output_mode='tf_idf'), x)",
        "adapted(TextVectorization(split=None, output_sequence_length=2), x)",
        "GRU(2)(Embedding(20, 3, mask_zero=True)(adapted(TextVectorization(), x)))",
        formats=ZIP,
    ),
]

OPERATIONS = [
    *cases(
        [STEPS, STEPS],
        "x + y, 2 - x, x * np.arange(4, dtype='f'), x / y, -x, abs(x) ** 1.5, x // 0.3, x % 0.7",
        "x > y, x <= 0.5, (x > 0) & (y > 0), (x > 0) | ~(y > 0)",
        "x[:, 1:], x[:, -1], x[:, ::2, None, 1]",
    ),
    *cases([STEPS], "x[..., 1:3]", formats=("h5",)),
    *keras_3(
        [STEPS, STEPS],
        "ops.exp(x), ops.log(ops.abs(x)), ops.sqrt(x * x), ops.tanh(x), ops.sin(x), ops.erf(x)",
        "ops.relu(x), ops.gelu(x), ops.softmax(x, 1), ops.leaky_relu(x, 0.1), ops.hard_silu(x)",
        "ops.mean(x, (1, 2)), ops.sum(x, 1, True), ops.max(x, -1), ops.std(x, 1), ops.var(x)",
        "ops.argmax(x, 1), ops.any(x > 1, -1), ops.cumsum(x, 1), ops.logsumexp(x, 2)",
        "ops.concatenate([x, y], 1), ops.stack([x, y], -1), *ops.split(x, [2, 3], 1)",
        "ops.reshape(x, (-1, 28)), ops.transpose(x, (0, 2, 1)), ops.swapaxes(x, 1, 2)",
        "ops.squeeze(ops.expand_dims(x, 1), 1), ops.tile(x, (1, 2, 1)), ops.flip(x, 1)",
        "ops.where(x > y, x, 0.0), ops.clip(x, 0, 1), ops.maximum(x, y), ops.cast(x, 'int8') * 0.5",
        "ops.einsum('abc,adc->abd', x, y), x @ ops.swapaxes(y, 1, 2), ops.normalize(x)",
        "ops.pad(x, ((0, 0), (1, 2), (0, 0))), ops.repeat(x, 2, 1), ops.take(x, [1, 0], 2)",
        "ops.zeros_like(x), ops.stop_gradient(x), *ops.unstack(x, axis=2), ops.norm(x, axis=1)",
        "ops.sort(x, 1), ops.argsort(x), *ops.top_k(x, 2), ops.sort(ops.cast(x * 3, 'int32')),"
        "ops.take_along_axis(x, ops.argsort(y, 1), 1), ops.roll(x, 2, (1, 2)), ops.diff(x, 2, 1)",
        "ops.tensordot(x, np.eye(4, 2, dtype='float32'), 1), ops.tensordot(x, y, ((0, 2), (0, 2))),"
        "ops.dot(x, ops.moveaxis(y, 2, 1)), ops.hstack([x, y]), ops.tril(x, 1), ops.triu(x)",
        "ops.exp2(x)",
        "*ops.moments(x, [1]), ops.average(x, 1), ops.cumprod(x, 2), ops.arctan2(x, y),"
        "ops.logaddexp(x, y), ops.round(x, 1), ops.trunc(x), ops.full_like(x, 2), ops.ravel(x)",
        "ops.isnan(ops.log(x)), ops.isfinite(ops.log(x)), ops.isinf(x / ops.round(y)), ops.glu(x),"
        "ops.nan_to_num(ops.log(x) / ops.round(y), 1, 2, 3), ops.slice(x, (0, 1, 1), (-1, 2, 2))",
        "ops.max_pool(x, 2), ops.average_pool(x, 3, 2, 'same', 'channels_first'),"
        "ops.conv(x, FILTER, 2), ops.depthwise_conv(x, FILTER, padding='same', dilation_rate=2)",
        "ops.rms_normalization(x, FILTER[0, :, 0]), ops.layer_normalization(x, axis=1),"
        "ops.layer_normalization(x, FILTER[0, :, 0], FILTER[1, :, 1], epsilon=0.1)",
        "(q := Reshape((7, 2, 2))(x)), ops.dot_product_attention(q, q * 2, q + 1, scale=0.3),"
        "ops.dot_product_attention(q, Reshape((7, 2, 2))(y), q, is_causal=True)",
    ),
    *keras_2(
        [STEPS, STEPS],
        "tf.exp(x), tf.math.log(tf.abs(x)), tf.nn.relu6(x), tf.nn.gelu(x), tf.nn.softmax(x, 1)",
        "tf.reduce_mean(x, (1, 2)), tf.reduce_sum(x, 1, True), tf.math.reduce_std(x),"
        "tf.argmax(x, 1)",
        "tf.concat([x, y], 1), tf.stack([x, y], -1), *tf.split(x, [2, 5], 1),"
        "*tf.unstack(x, axis=2)",
        "Dense(2)(tf.reshape(x, (tf.shape(x)[0], -1, tf.shape(x)[2])))",
        "tf.transpose(x, (0, 2, 1)), tf.squeeze(tf.expand_dims(x, 1), 1), tf.tile(x, (1, 2, 1))",
        "tf.where(x > y, x, 0.0), tf.clip_by_value(x, 0, 1), tf.cast(x, tf.int32), tf.ones_like(x)",
        "tf.matmul(x, y, transpose_b=True), tf.math.l2_normalize(x, 1), tf.norm(x, axis=1)",
        "tf.pad(x, ((0, 0), (1, 2), (0, 0)), 'REFLECT'), tf.gather(x, [1, 0], axis=2)",
        "tf.image.resize(x[:, :, :, None], (3, 5)), tf.nn.depth_to_space(x[:, :, None], 2)",
        "tf.sort(x, 1, 'DESCENDING'), tf.argsort(x), *tf.math.top_k(x, 2), tf.roll(x, 2, 1),"
        "tf.slice(x, (0, 1, 1), (-1, 2, 2)), tf.linalg.band_part(x, -1, 0), tf.atan2(x, y)",
        "tf.tensordot(x, y, ((0, 2), (0, 2))), tf.add_n([x, y, x]), tf.math.cumprod(x, 1),"
        "tf.math.is_nan(tf.math.log(x)), tf.ensure_shape(x, (None, 7, 4))",
        "tf.fill(tf.shape(x), 2.0), tf.ones(tf.shape(x), tf.int32), tf.range(tf.shape(x)[0]),"
        "Dense(2)(tf.zeros((tf.shape(x)[0], 3)) + 1), tf.range(tf.shape(x)[0], 9, 1.5)",
        "tf.nn.avg_pool1d(x, 3, 2, 'SAME'), tf.nn.max_pool2d(x[:, :, :, None], 2, 2, 'SAME'),"
        "tf.nn.max_pool(x[:, None], [1, 1, 3, 1], [1, 1, 2, 1], 'VALID'),"
        "tf.nn.conv2d(x[:, None], FILTER[None], 1, 'SAME'), tf.nn.lrn(x[:, None], 1, 2, 3, 0.7),"
        "tf.nn.depthwise_conv2d(x[:, None], FILTER[None], [1, 1, 1, 1], 'VALID')",
    ),
    *keras_2(
        [(5, 6, 3)],
        "applications.resnet.preprocess_input(x), applications.densenet.preprocess_input(x)",
        "applications.resnet.preprocess_input(tf.transpose(x, (0, 3, 1, 2)), 'channels_first')",
        formats=("h5",),
    ),
    *keras_2(
        [(5, 6, 3)],
        "tf.image.flip_left_right(x), tf.image.flip_up_down(x),"
        "tf.image.grayscale_to_rgb(tf.image.rgb_to_grayscale(x)),"
        "tf.image.per_image_standardization(x)",
        "[Dense(3, PReLU(shared_axes=[1])), Conv2D(2, 2, activation=PReLU()), Activation(PReLU())]",
    ),
]

MODELS = [
    *cases(
        [VECTOR, VECTOR],
        "(shared := Dense(3))(x), shared(y)",
        "(m := Sequential([Input((6,)), Dense(6), BatchNormalization()]))(m(x)), m(y)",
        "(m := Sequential([Dense(6), BatchNormalization(), Dense(6)]))(m(x)) - m(y)",
        "(m := model_of([Dense(6), BatchNormalization(), Dense(6)], x))(m(x)), m(y)",
        "model_of([frozen(Dense(6)), BatchNormalization(), Dense(6)], x)(x) + y",
        "frozen(model_of([BatchNormalization(), Dense(6), BatchNormalization()], x))(x) + y",
        "model_of([model_of([BatchNormalization(), Dense(6)], x), Dense(6)], x)(x) + y",
        "model_of([d := Dense(6), Dense(6)], x)(x), model_of([d, Dense(2)], x)(y)",
        "Model({'b': (b := Input((6,))), 'a': (a := Input((6,)))}, a - b)({'a': x, 'b': y})",
    ),
    *cases([VECTOR], "Sequential([Input((6,)), Dense(3), model_of([Dense(2)], Input((3,)))])"),
    *keras_2(
        [VECTOR],
        "penalized(Dense(2)(h := Dense(3)(x) * 2), tf.math.lgamma(Lambda(lambda v: v * v)(h)))",
    ),
]

WEIGHTS_ONLY = "config=quantizers.Int8QuantizationConfig(activation_quantizer=None)"
NARROW = "activation_quantizer=quantizers.AbsMaxQuantizer(value_range=(-7, 7), epsilon=0.1)"
QUANTIZED = [
    *keras_3(
        [(5, 4, 6)],
        *(
            f"quantized({layer}, '{mode}')"
            for mode in ("int8", "float8")
            for layer in (
                "Dense(3, 'tanh')",
                "Dense(3, use_bias=False)",
                "EinsumDense('abcd,cde->abe', (5, 3), bias_axes='e')",
                "EinsumDense('abcd,ecd->aceb', (4, 3, 5), bias_axes='ce')",
                "EinsumDense('...d,def->...fe', (2, 3), bias_axes='f')",
                "EinsumDense('ab...,bc->ac...', 3, bias_axes='c')",
            )
        ),
        f"quantized(Dense(3), 'int8', {WEIGHTS_ONLY})",
        f"quantized(Dense(3), 'int8', config=quantizers.Int8QuantizationConfig({NARROW}))",
        formats=("keras",),
    ),
    *keras_3(
        [In((5,), "ids")],
        "quantized(Embedding(7, 4), 'int8')",
        "(e := quantized(ReversibleEmbedding(7, 4), 'int8'))(e(x) ** 2, reverse=True)",
        "(e := quantized(ReversibleEmbedding(7, 4, False), 'int8'))(e(x) ** 2, reverse=True)",
        formats=("keras",),
    ),
]

CASES = [
    *CORE,
    *CONVOLUTION,
    *POOLING,
    *NORMALIZATION,
    *RESHAPING,
    *MERGING,
    *RECURRENT,
    *MASKS,
    *ATTENTION,
    *PREPROCESSING,
    *OPERATIONS,
    *MODELS,
    *QUANTIZED,
]
