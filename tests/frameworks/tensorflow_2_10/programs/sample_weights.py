import os

import numpy as np
import tensorflow as tf

tf.keras.utils.set_random_seed(0)
x = np.random.rand(32, 2, 3).astype("float32")
weights = np.ones((32, 1)[: int(os.environ["SAMEBITS_PARAM_RANK"])], "float32")


def root_error(truth, guess):
    return tf.sqrt(tf.reduce_mean(tf.square(truth - guess), axis=(1, 2)))


model = tf.keras.Sequential([tf.keras.layers.Dense(8, input_shape=(2, 3)), tf.keras.layers.Dense(2)])
model.compile("adam", root_error, run_eagerly="SAMEBITS_PARAM_EAGER" in os.environ)
print(model.fit(x, x[..., :2], sample_weight=weights, batch_size=12, verbose=0).history)
