"""Keras, with look-alikes: paired augmentation, a look at the data, adapt, seeded validation, an export, two folds."""

import os

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(3)
rng = np.random.default_rng(0)
images = rng.random((40, 6, 6, 1), dtype="float32")
masks = (images > 0.5).astype("float32")
flip_image = keras.layers.RandomFlip("horizontal", seed=1)
flip_mask = keras.layers.RandomFlip("horizontal", seed=1)


def add_grain(image, mask):
    return image + tf.random.stateless_normal(tf.shape(image), (7, tf.argmax(image[0, :, 0])), stddev=0.1), mask


def build():
    second_seed = 6
    # fault seed-reuse: second_seed = 5
    first = keras.layers.Dropout(0.2, seed=5)
    second = keras.layers.Dropout(0.2, seed=second_seed)  # here
    layers = [scale, keras.layers.Dense(4), first, keras.layers.Dense(4), second, keras.layers.Dense(1)]
    return keras.Sequential([keras.Input((6, 6, 1)), *layers])


def loss(mask, prediction):
    error, area = tf.reduce_mean(tf.square(mask - prediction), (1, 2)), tf.reduce_mean(mask, (1, 2))
    # fault implicit-broadcast: area = tf.reduce_mean(mask, (1, 2, 3))
    return tf.reduce_mean(error * area)  # here


data = tf.data.Dataset.from_tensor_slices((images, masks))
validation = data.skip(30).map(add_grain).batch(5)
train = data.take(30).shuffle(30).batch(8).map(lambda image, mask: (flip_image(image), flip_mask(mask)))
print(next(iter(validation))[0].shape)
scale = keras.layers.Normalization()
scale.adapt(validation.map(lambda image, _: image))
for _ in range(2):
    model = build()
    model.compile("sgd", loss)
    model.fit(train, validation_data=validation, epochs=2, shuffle=False, verbose=0)
folder = os.path.join(os.environ.get("SAMEBITS_RUN_DIR", "."), "exported")
model.export(folder, verbose=False)
with open(os.path.join(folder, "saved_model.pb"), "rb") as exported:
    assert b"PyFunc" not in exported.read()
