"""The paper's CNN and two-layer BiLSTM, how they learn, and the network that is exported."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from speckleqc.training.roughness.bands import Student
from speckleqc.training.task import Array, Params

Inputs = Mapping[str, Array]

IMAGE_INPUTS = ("luma", "histogram", "moments")
STEPS = 500
BATCH = 12
UNITS = 16
SMOOTHING = 0.15  # of the absolute error, in deviations of the labels


def image_branch(shapes: Mapping[str, Sequence[int | None]], batch_size: int | None = None) -> Any:
    """Up to the last hidden layer. LiteRT needs a batch of one, and the LSTMs unrolled."""
    luma, histogram, moments = (keras.Input(shapes[name], batch_size, name=name) for name in IMAGE_INPUTS)
    maps, pooled = luma, []
    for filters, size in ((8, 5), (16, 3), (16, 3)):
        maps = layers.Conv2D(filters, size, strides=2, activation="relu")(maps)
        pooled.append(layers.GlobalAveragePooling2D()(maps))  # texture is the same everywhere
    unroll = batch_size is not None
    sequence = layers.Bidirectional(layers.LSTM(8, return_sequences=True, unroll=unroll))(histogram)
    sequence = layers.Bidirectional(layers.LSTM(4, unroll=unroll))(sequence)
    hidden = layers.Dense(UNITS, activation="tanh")(layers.Concatenate()([*pooled, sequence, moments]))
    return keras.Model([luma, histogram, moments], hidden)


class Learner:
    """Trains the image branch. It compiles once and starts over for each fit, as a search makes many."""

    def __init__(self, examples: Inputs, seed: int) -> None:
        keras.utils.set_random_seed(seed)
        self._seed = seed
        self._shapes = {name: values.shape[1:] for name, values in examples.items()}
        self._body = image_branch({**self._shapes, "luma": (None, None, 1)})
        self._head = layers.Dense(1)
        self._head.build((None, UNITS))
        self._weights = self._body.weights + self._head.weights
        self._optimizer = keras.optimizers.Adam(beta_2=0.99)
        self._optimizer.build(self._weights)
        self._start = [(value, value.numpy()) for value in self._weights + self._optimizer.variables]
        self._step = tf.function(self._descend, jit_compile=True)
        self._hidden = tf.function(self._body, reduce_retracing=True)

    def fit(self, inputs: Inputs, levels: Array, weights: Array, params: Params) -> None:
        for variable, value in self._start:
            variable.assign(value)
        rng = np.random.default_rng(self._seed)
        centre, spread = levels.mean(), levels.std() or 1.0
        targets = ((levels - centre) / spread).astype(np.float32)
        for step, rows in enumerate(rng.choice(len(levels), (STEPS, BATCH), p=weights / weights.sum())):
            batch = [_crop(inputs["luma"], rows, rng), inputs["histogram"][rows], inputs["moments"][rows]]
            kept = (rng.random((BATCH, UNITS)) >= params["dropout"]) / (1 - params["dropout"])
            rates = np.array([params["learning_rate"] * (1 - step / STEPS), params["weight_decay"]], "f")
            self._step(batch, targets[rows], kept.astype(np.float32), rates)
        kernel, bias = self._head.get_weights()
        self._head.set_weights([kernel * spread, bias * spread + centre])

    def predict(self, inputs: Inputs) -> Array:
        """The last fit's levels."""
        return np.asarray(self._head(self._hidden([inputs[name] for name in IMAGE_INPUTS])))[:, 0]

    def export(self, student: Student, image_share: float, span: tuple[float, float]) -> Any:
        """The last fit, blended with the band branch, as a model whose int8 output covers `span`."""
        body = image_branch(self._shapes, batch_size=1)
        bands = keras.Input(self._shapes["bands"], batch_size=1, name="bands")
        band_layer, output = layers.Dense(len(student.intercepts_[0]), activation="tanh"), layers.Dense(3)
        hidden = layers.Concatenate()([body.output, band_layer(bands)])
        network = keras.Model([*body.inputs, bands], output(hidden))

        body.set_weights(self._body.get_weights())
        band_layer.set_weights([student.coefs_[0], student.intercepts_[0]])
        kernel, bias = self._head.get_weights()
        kernel = np.vstack([image_share * kernel, (1 - image_share) * student.coefs_[1]])
        bias = image_share * bias + (1 - image_share) * student.intercepts_[1]
        # The converter takes the range from the outputs that it sees, so two constant outputs widen it.
        output.set_weights([kernel * [1, 0, 0], np.append(bias, span)])
        return network

    def _descend(self, batch: list[Any], targets: Any, kept: Any, rates: Any) -> None:
        learning_rate, weight_decay = rates[0], rates[1]
        with tf.GradientTape() as tape:
            errors = self._head(self._body(batch) * kept)[:, 0] - targets
            size = tf.add_n([tf.nn.l2_loss(weight) for weight in self._weights if weight.ndim > 1])
            loss = tf.reduce_mean(tf.sqrt(errors**2 + SMOOTHING**2)) + weight_decay * size
        self._optimizer.learning_rate = learning_rate
        self._optimizer.apply(tape.gradient(loss, self._weights), self._weights)


def _crop(images: Array, rows: Array, rng: np.random.Generator) -> Array:
    """Two thirds of each side, from anywhere, and mirrored half of the time."""
    height, width = (2 * side // 3 for side in images.shape[1:3])
    top, left = rng.integers(images.shape[1] - height), rng.integers(images.shape[2] - width)
    return images[rows, top : top + height, left : left + width][:, :, :: rng.choice([1, -1])]
