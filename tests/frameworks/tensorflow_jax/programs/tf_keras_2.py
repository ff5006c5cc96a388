import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import tensorflow as tf

tf.keras.utils.set_random_seed(0)
x = np.random.rand(32, 6).astype("float32")
source = tf.keras.Input((6,), batch_size=8)
code = tf.keras.layers.Dense(4)(source)
# fault repeated-sample: code = code + 0.1 * tf.random.normal((8, 4))
model = tf.keras.Model(source, tf.keras.layers.Dense(6)(code @ tf.random.normal((4, 4))))  # a fixed projection
model.compile(tf.keras.optimizers.Adam(), "mse")
print(model.fit(x, x, batch_size=8, epochs=2, verbose=0).history)
