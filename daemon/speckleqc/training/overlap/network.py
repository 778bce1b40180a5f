"""The two overlap networks, and the paper's way of training them."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from speckleqc.displacement.overlap.inputs import OVERLAPS, Network
from speckleqc.training.task import Array, Params, Split

CLASSES = len(OVERLAPS)
PATIENCE = 5  # validation checks without progress
# The paper checks every 100 steps; the smaller network's steps are so cheap that it can afford more.
CHECK_STEPS = {"paper": 100, "context": 1000}


def build(network: Network, shape: tuple[int, ...], params: Params) -> Any:
    """Three blocks of convolution, batch normalisation, ReLU and pooling; dropout; one dense layer.

    The paper's network slides over a pair of cells, and the one with context along the size of the shift.
    """
    kernel, pool = ((3, 3), (2, 2)) if network == "paper" else ((3, 1), (2, 1))
    decay = keras.regularizers.L2(params["weight_decay"])
    x = source = keras.Input(shape, name=network)
    for _ in range(3):
        x = layers.Conv2D(
            params["filters"], kernel, padding="same", use_bias=False, kernel_regularizer=decay
        )(x)
        x = layers.BatchNormalization(momentum=0.9)(x)
        x = layers.MaxPooling2D(pool, padding="same")(layers.ReLU()(x))
    x = layers.Dropout(params["dropout"])(layers.Flatten()(x))
    return keras.Model([source], layers.Dense(CLASSES, activation="softmax", kernel_regularizer=decay)(x))


def fit(network: Network, params: Params, inputs: Array, labels: Array, split: Split) -> Any:
    """Learn from the rows `split.train`, until the loss on the rows `split.test` stops falling."""
    model = build(network, inputs.shape[1:], params)
    counts = np.maximum(np.bincount(labels[split.train], minlength=CLASSES), 1)
    weights = (len(split.train) / (CLASSES * counts)).astype(np.float32)
    learning, checks = ((inputs[rows], labels[rows], weights[labels[rows]]) for rows in split)
    count = len(learning[0])
    steps = params["epochs"] * math.ceil(count / params["batch"])
    check_steps = min(CHECK_STEPS[network], steps)
    model.compile(
        _optimiser(params), "sparse_categorical_crossentropy", steps_per_execution=50, jit_compile=False
    )
    tensors = [tf.constant(each) for each in learning]
    order = tf.data.Dataset.range(count).shuffle(count).repeat().batch(params["batch"])
    model.fit(
        order.map(lambda rows: tuple(tf.gather(each, rows) for each in tensors)),
        epochs=steps // check_steps,
        steps_per_epoch=check_steps,
        validation_data=checks,
        validation_batch_size=256,
        callbacks=[keras.callbacks.EarlyStopping(patience=PATIENCE, restore_best_weights=True)],
        shuffle=False,
        verbose=0,
    )
    return keras.Model(model.inputs, model.outputs[0])  # without the optimiser


def _optimiser(params: Params) -> Any:
    if params["optimiser"] == "adam":
        return keras.optimizers.Adam(params["learning_rate"])
    return keras.optimizers.SGD(params["learning_rate"], momentum=0.9)
