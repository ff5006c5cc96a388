"""Keras with JAX as its backend."""

import os

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np

keras.utils.set_random_seed(2)
features = np.random.normal(size=(64, 6)).astype("float32")
second_seed = 2
# fault seed-reuse: second_seed = 1
first = keras.layers.Dropout(0.2, seed=1)
second = keras.layers.GaussianNoise(0.1, seed=second_seed)  # here
model = keras.Sequential([keras.Input((6,)), first, keras.layers.Dense(8), second, keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(features, features[:, :1], batch_size=16, epochs=2, validation_split=0.25, verbose=0)
