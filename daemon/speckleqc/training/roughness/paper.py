"""The roughness paper's own recipe, as a baseline.

Its text gives the inputs, the kinds of layer, RMSprop, batches of 4 and 30 epochs. The sizes are ours.
"""

import keras
import numpy as np
from keras import layers

from speckleqc.training.roughness.data import PAPER_SIDE_PX, Samples
from speckleqc.training.task import Array, Split


def paper_recipe(samples: Samples, split: Split) -> Array:
    """The test rows' classes."""
    moments = np.array([(texture.mean, texture.deviation) for texture in samples.textures])
    inputs = [
        np.array(samples.squares)[..., None],
        np.array([texture.histogram.reshape(16, 16) * 16 for texture in samples.textures]),
        (moments - moments[split.train].mean(axis=0)) / moments[split.train].std(axis=0),
    ]
    network = _network(samples.class_count)
    network.compile("rmsprop", "sparse_categorical_crossentropy", steps_per_execution=10, jit_compile=False)
    train, test = ([values[rows] for values in inputs] for rows in split)
    network.fit(train, samples.classes[split.train] - 1, batch_size=4, epochs=30, verbose=0)
    return np.asarray(np.argmax(network(test), axis=1) + 1)


def _network(classes: int) -> keras.Model:
    luma, histogram, moments = map(keras.Input, ((PAPER_SIDE_PX, PAPER_SIDE_PX, 1), (16, 16), (2,)))
    maps = layers.Rescaling(1 / 128, offset=-1)(luma)
    for filters, size, stride in ((8, 5, 3), (16, 3, 1), (16, 3, 1)):
        maps = layers.MaxPooling2D(3)(layers.Conv2D(filters, size, stride, activation="relu")(maps))
    sequence = layers.Bidirectional(layers.LSTM(16, return_sequences=True))(histogram)
    sequence = layers.Bidirectional(layers.LSTM(16))(sequence)
    features = layers.Dropout(0.25)(layers.Concatenate()([layers.Flatten()(maps), sequence]))
    hidden = layers.Dense(32, activation="relu")(layers.Concatenate()([features, moments]))
    return keras.Model([luma, histogram, moments], layers.Dense(classes, activation="softmax")(hidden))
