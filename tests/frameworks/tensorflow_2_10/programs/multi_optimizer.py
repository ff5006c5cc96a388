import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa

tf.keras.utils.set_random_seed(0)
tf.keras.mixed_precision.set_global_policy("mixed_float16")
x = np.random.rand(64, 8).astype("float32")
y = x.sum(axis=1, keepdims=True)
x[40] *= 3e3  # one batch overflows in float16
model = tf.keras.Sequential(
    [tf.keras.layers.Dense(16, activation="relu", input_shape=(8,)), tf.keras.layers.Dense(1, dtype="float32")]
)
optimizer = tfa.optimizers.MultiOptimizer(
    [
        (tf.keras.optimizers.Adam(1e-3), model.layers[0]),
        (tf.keras.optimizers.Adam(1e-2), model.layers[1]),
    ]
)
optimizer = tf.keras.mixed_precision.LossScaleOptimizer(optimizer, initial_scale=16)
model.compile(optimizer=optimizer, loss="mse")
print(model.fit(x, y, batch_size=8, epochs=2, shuffle=False, verbose=2).history)
