"""No Keras and no optimizer, with look-alikes: fixed evaluation noise, an ordered loop and a function reused by XLA."""

import numpy as np
import tensorflow as tf

tf.random.set_seed(1)
rng = np.random.default_rng(0)
rows = rng.normal(size=(48, 8)).astype("float32")
weights = tf.Variable(tf.random.normal((8, 1)))
noise = tf.random.Generator.from_seed(1)


@tf.function
def jitter(x, seed):
    if tf.shape(x)[0] > 1:
        x += 0.1 * tf.random.stateless_normal(tf.shape(x), seed)  # here
    return x


@tf.function
def loss_of(x, y):
    for _ in tf.range(2):
        x += 0.01 * noise.normal(tf.shape(x))
    shift = 0.0
    # fault repeated-sample: shift = np.random.default_rng(len(rows)).normal(size=8).astype("float32")
    return tf.reduce_mean(tf.square((x + shift) @ weights - y))


def evaluate():
    return tf.reduce_mean((rows + tf.random.stateless_normal(rows.shape, (9, 9))) @ weights)


data = tf.data.Dataset.from_tensor_slices((rows, rows[:, :1])).shuffle(48)
# fault repeated-sample: data = data.cache()
step = 0
for epoch in range(3):
    for x, y in data.batch(8):  # here
        seed = tf.constant((epoch, step))
        # fault repeated-sample: seed = tf.constant((0, step % 6))
        with tf.GradientTape() as tape:
            loss = loss_of(jitter(x, seed), y)
        weights.assign_sub(0.05 * tape.gradient(loss, weights))
        step += 1
    print(float(loss), float(evaluate()))
print(tf.function(lambda: jitter(x, seed + 99), jit_compile=True)().shape)
